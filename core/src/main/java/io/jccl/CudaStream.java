package io.jccl;

/** A queue of work on a GPU. */
public interface CudaStream extends AutoCloseable {
  /** {@return the {@code CUstream}, for launching other kernels on this stream} */
  long handle();

  /**
   * Waits for all that is enqueued.
   *
   * @throws JcclException if a call that was enqueued here has failed
   */
  void synchronize();

  /** Destroys a stream from {@link CudaDevice#newStream}. What is enqueued still runs. */
  @Override
  void close();
}
