package io.jccl;

/** A CUDA stream, on which {@link Communicator#on} enqueues calls. */
public interface CudaStream extends AutoCloseable {
  /** {@return the {@code CUstream}, for launching other kernels on this stream} */
  long handle();

  /**
   * Waits until all work on this stream is complete.
   *
   * @throws JcclException if a call that was enqueued on this stream has failed
   */
  void synchronize();

  /**
   * Destroys the stream if it came from {@link CudaDevice#newStream}. Work that is already enqueued
   * still runs.
   */
  @Override
  void close();
}
