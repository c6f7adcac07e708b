package io.jccl;

import io.jccl.cuda.GpuDevice;

/** A GPU. jccl uses the GPU's primary context, as the CUDA runtime and frameworks do. */
public interface CudaDevice {
  /**
   * Opens a GPU.
   *
   * @param ordinal the CUDA device number, counted from 0 among the GPUs in {@code
   *     CUDA_VISIBLE_DEVICES}
   * @return the device
   * @throws JcclException if there is no CUDA driver or no GPU at all
   */
  static CudaDevice of(int ordinal) {
    return GpuDevice.open(ordinal);
  }

  /** {@return the CUDA device number} */
  int ordinal();

  /**
   * Wraps GPU memory that other code allocated. The memory must outlive the calls that use it.
   *
   * @param address a device pointer, aligned to the size of an element
   * @param type the type of the elements
   * @param count the number of elements
   * @return a buffer that does not free the memory when closed
   */
  Buffer wrap(long address, DataType type, long count);

  /** {@return a new stream, which does not synchronise with the default stream} */
  CudaStream newStream();

  /**
   * Wraps a stream that other code created.
   *
   * @param handle a {@code CUstream} or {@code cudaStream_t}; 0 is the default stream
   * @return a wrapper that does not destroy the stream when closed
   */
  CudaStream wrapStream(long handle);
}
