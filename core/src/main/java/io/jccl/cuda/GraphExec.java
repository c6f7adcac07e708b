package io.jccl.cuda;

import static io.jccl.cuda.driver.CudaDriver.cuGraphDestroy;
import static io.jccl.cuda.driver.CudaDriver.cuGraphExecDestroy;
import static io.jccl.cuda.driver.CudaDriver.cuGraphInstantiateWithFlags;
import static io.jccl.cuda.driver.CudaDriver.cuGraphLaunch;
import static io.jccl.cuda.driver.CudaDriver.cuGraphUpload;
import static io.jccl.cuda.driver.CudaDriver.cuStreamBeginCapture_v2;
import static io.jccl.cuda.driver.CudaDriver.cuStreamEndCapture;

import io.jccl.CudaStream;
import io.jccl.cuda.driver.CudaDriver;
import io.jccl.cuda.driver.GpuContext;

/**
 * An executable CUDA graph of calls captured on a stream, for {@code jccl perf -G}. It is launched
 * on the same stream.
 */
public final class GraphExec implements AutoCloseable {
  private static final int CAPTURE_MODE_THREAD_LOCAL = 1;

  private final GpuContext device;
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
    // Graphs that are first used at the same instant can get the same hardware queue, on which
    // their kernels would wait for each other.
    synchronized (GraphExec.class) {
      device.call(cuGraphUpload, executable, stream);
      on.synchronize();
    }
  }

  public void launch() {
    device.call(cuGraphLaunch, executable, stream);
  }

  @Override
  public void close() {
    device.call(cuGraphExecDestroy, executable);
  }
}
