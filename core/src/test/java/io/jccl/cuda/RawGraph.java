package io.jccl.cuda;

import static io.jccl.cuda.RawCuda.cuda;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.CudaStream;
import io.jccl.cuda.driver.CudaDriver;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.stream.IntStream;

/** A CUDA graph and an executable of it. The thread needs a current context. */
record RawGraph(long graph, long executable) implements AutoCloseable {
  // The values of CUgraphNodeType.
  static final int KERNEL = 0;
  static final int EVENT_WAIT = 6;
  static final int EVENT_RECORD = 7;

  private static final int THREAD_LOCAL_MODE = 1;
  private static final int MAX_EDGES = 1000;

  record Edge(long from, long to, boolean isProgrammatic) {}

  static RawGraph capture(CudaStream on, Runnable calls) {
    long stream = on.handle();
    long graph;
    cuda("cuStreamBeginCapture_v2", stream, THREAD_LOCAL_MODE);
    try {
      calls.run();
    } finally {
      graph = CudaDriver.output(out -> cuda("cuStreamEndCapture", stream, out));
    }
    return instantiate(graph);
  }

  private static RawGraph instantiate(long graph) {
    return new RawGraph(
        graph, CudaDriver.output(out -> cuda("cuGraphInstantiateWithFlags", out, graph)));
  }

  RawGraph cloned() {
    return instantiate(CudaDriver.output(out -> cuda("cuGraphClone", out, graph)));
  }

  /** Graphs that are first launched at the same instant can get the same hardware queue. */
  void upload(CudaStream stream) {
    synchronized (RawGraph.class) {
      cuda("cuGraphUpload", executable, stream.handle());
      stream.synchronize();
    }
  }

  void launch(CudaStream stream) {
    cuda("cuGraphLaunch", executable, stream.handle());
  }

  List<Edge> edges() {
    assumeTrue(RawCuda.has("cuGraphGetEdges_v2"), "the driver is older than CUDA 12.3");
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment from = arena.allocate(JAVA_LONG, MAX_EDGES);
      MemorySegment to = arena.allocate(JAVA_LONG, MAX_EDGES);
      MemorySegment data = arena.allocate(JAVA_LONG, MAX_EDGES); // The third byte is the type.
      MemorySegment count = arena.allocateFrom(JAVA_LONG, MAX_EDGES);
      cuda(
          "cuGraphGetEdges_v2",
          graph,
          from.address(),
          to.address(),
          data.address(),
          count.address());
      return IntStream.range(0, (int) count.get(JAVA_LONG, 0))
          .mapToObj(
              i ->
                  new Edge(
                      from.getAtIndex(JAVA_LONG, i),
                      to.getAtIndex(JAVA_LONG, i),
                      data.get(JAVA_BYTE, 8L * i + 2) != 0))
          .toList();
    }
  }

  static int typeOf(long node) {
    return (int) CudaDriver.output(out -> cuda("cuGraphNodeGetType", node, out));
  }

  @Override
  public void close() {
    cuda("cuGraphDestroy", graph);
    cuda("cuGraphExecDestroy", executable);
  }
}
