package io.jccl.cuda;

import static io.jccl.cuda.CudaDriver.cuGraphDestroy;
import static io.jccl.cuda.CudaDriver.cuGraphExecDestroy;
import static io.jccl.cuda.CudaDriver.cuGraphInstantiateWithFlags;
import static io.jccl.cuda.CudaDriver.cuGraphLaunch;
import static io.jccl.cuda.CudaDriver.cuStreamBeginCapture_v2;
import static io.jccl.cuda.CudaDriver.cuStreamEndCapture;

import io.jccl.CudaStream;

/**
 * An executable CUDA graph of calls captured on a stream, for {@code jccl perf -G}. It is launched
 * on the same stream.
 */
public final class GraphExec implements AutoCloseable {
  private static final int CAPTURE_MODE_THREAD_LOCAL = 1;

  private final GpuDevice device;
  private final long stream;
  private final long executable;

  /** Captures the work that {@code calls} enqueues on a stream, without running it. */
  public GraphExec(CudaStream on, Runnable calls) {
    device = ((GpuStream) on).device();
    stream = on.handle();
    device.call(cuStreamBeginCapture_v2, stream, CAPTURE_MODE_THREAD_LOCAL);
    calls.run();
    long graph = CudaDriver.output(out -> device.call(cuStreamEndCapture, stream, out));
    executable = CudaDriver.output(out -> device.call(cuGraphInstantiateWithFlags, out, graph));
    device.call(cuGraphDestroy, graph);
  }

  public void launch() {
    device.call(cuGraphLaunch, executable, stream);
  }

  @Override
  public void close() {
    device.call(cuGraphExecDestroy, executable);
  }
}
