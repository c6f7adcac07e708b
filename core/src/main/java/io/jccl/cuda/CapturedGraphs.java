package io.jccl.cuda;

import static io.jccl.cuda.abi.CallInfo.CAPTURED;
import static io.jccl.cuda.driver.CudaDriver.cuGraphRetainUserObject;
import static io.jccl.cuda.driver.CudaDriver.cuUserObjectCreate;
import static java.util.Objects.requireNonNull;

import io.jccl.call.Call;
import io.jccl.cuda.driver.CudaDriver;
import io.jccl.cuda.driver.GpuContext;
import io.jccl.cuda.driver.NativeCalls;
import io.jccl.cuda.driver.StreamCapture;
import io.jccl.memory.Allocation;
import java.lang.foreign.Arena;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import org.jspecify.annotations.Nullable;

/**
 * Tracks the CUDA graphs that have captured one rank's calls. The memory that their kernels use
 * must live as long as the graphs do, even after the rank has closed. Only the rank's calling
 * thread captures.
 */
final class CapturedGraphs {
  private static final int NO_DESTRUCTOR_SYNC = 1;
  private static final int MOVE_REFERENCE = 1;
  private static final int SEMAPHORE_BYTES = 64;

  /**
   * A graph, with its clones and executables. CUDA posts the semaphore once all are destroyed. A
   * Java callback would be unsafe, because CUDA runs it on its own thread, possibly during process
   * exit.
   */
  private static final class TrackedGraph {
    final long captureId;
    final MemorySegment semaphore = Arena.ofAuto().allocate(SEMAPHORE_BYTES, 8);
    final BufferRetainer retainer = new BufferRetainer();
    final Map<OrderedCallQueue, CapturedCalls> calls = new ConcurrentHashMap<>();

    TrackedGraph(long captureId) {
      this.captureId = captureId;
    }

    boolean isDestroyed() {
      return CudaDriver.output(out -> libc("sem_getvalue", semaphore.address(), out)) > 0;
    }
  }

  /**
   * The live graphs of all ranks. The set keeps a semaphore from being garbage-collected before
   * CUDA posts it.
   */
  private static final Set<TrackedGraph> LIVE_GRAPHS = ConcurrentHashMap.newKeySet();

  private final GpuContext device;
  private final ReplayOrder replayOrder;
  private final boolean mayBranch;
  private final List<TrackedGraph> alive = new CopyOnWriteArrayList<>();
  private @Nullable TrackedGraph current;

  CapturedGraphs(GpuContext device, ReplayOrder replayOrder, boolean mayBranch) {
    this.device = device;
    this.replayOrder = replayOrder;
    this.mayBranch = mayBranch;
  }

  /**
   * Prepares to capture calls: retains their buffers, and orders them after the earlier work of
   * their queues.
   */
  void begin(long stream, Map<OrderedCallQueue, List<Call>> calls) {
    StreamCapture capture = StreamCapture.of(device, stream);
    TrackedGraph graph =
        alive.stream()
            .filter(each -> each.captureId == capture.id())
            .findAny()
            .orElseGet(() -> track(capture));
    current = graph;
    calls.forEach(
        (queue, queueCalls) -> {
          queueCalls.forEach(call -> graph.retainer.retain(call, CAPTURED));
          graph
              .calls
              .computeIfAbsent(queue, _ -> new CapturedCalls(replayOrder.eventOf(queue), mayBranch))
              .beforeCall(capture);
        });
  }

  /** Orders the later work of these queues after the calls that have just been captured. */
  void end(long stream, Set<OrderedCallQueue> queues) {
    StreamCapture capture = StreamCapture.of(device, stream);
    TrackedGraph graph = requireNonNull(current);
    queues.forEach(queue -> requireNonNull(graph.calls.get(queue)).afterCall(capture));
  }

  /** Takes ownership of memory that the graph being captured reads. */
  void adopt(Allocation memory) {
    requireNonNull(current).retainer.adopt(memory, CAPTURED);
  }

  private TrackedGraph track(StreamCapture capture) {
    TrackedGraph graph = new TrackedGraph(capture.id());
    long semaphore = graph.semaphore.address();
    libc("sem_init", semaphore, 0);
    long post = Linker.nativeLinker().defaultLookup().findOrThrow("sem_post").address();
    long object =
        CudaDriver.output(
            out -> device.call(cuUserObjectCreate, out, semaphore, post, 1, NO_DESTRUCTOR_SYNC));
    device.call(cuGraphRetainUserObject, capture.graph(), object, 1, MOVE_REFERENCE);
    LIVE_GRAPHS.add(graph);
    alive.add(graph);
    return graph;
  }

  private static void libc(String function, long a, long b) {
    NativeCalls.call(Linker.nativeLinker().defaultLookup().findOrThrow(function), a, b, 0, 0, 0, 0);
  }

  /** Releases the memory that destroyed graphs have retained. */
  void releaseDestroyed() {
    for (TrackedGraph graph : List.copyOf(alive)) {
      if (graph.isDestroyed() && LIVE_GRAPHS.remove(graph)) {
        graph.calls.values().forEach(CapturedCalls::release);
        alive.remove(graph);
        graph.retainer.releaseAll();
      }
    }
  }

  /** Whether a graph still exists, so that a kernel may start without the host's knowledge. */
  boolean mayRun() {
    return !alive.isEmpty();
  }
}
