package io.jccl.cuda;

import static io.jccl.cuda.CudaDriver.cuEventCreate;
import static io.jccl.cuda.CudaDriver.cuEventDestroy_v2;
import static io.jccl.cuda.CudaDriver.cuEventRecord;
import static io.jccl.cuda.CudaDriver.cuStreamWaitEvent;

/** A CUDA event, which orders streams both in eager mode and in a graph. */
final class CudaEvent implements AutoCloseable {
  private static final int DISABLE_TIMING = 2;

  private final GpuDevice device;
  private final long handle;

  CudaEvent(GpuDevice device) {
    this.device = device;
    handle = CudaDriver.output(out -> device.call(cuEventCreate, out, DISABLE_TIMING));
  }

  void record(long stream) {
    device.callSerialized(cuEventRecord, handle, stream, 0, 0);
  }

  /** Makes later work on a stream wait for the event's latest record. */
  void makeStreamWait(GpuDevice owner, long stream) {
    owner.callSerialized(cuStreamWaitEvent, stream, handle, 0, 0);
  }

  @Override
  public void close() {
    device.invoke(cuEventDestroy_v2, handle);
  }
}
