package io.jccl;

import io.jccl.cuda.GpuDevice;

/** A GPU, used through its primary context: the one that CUDA's runtime and frameworks use. */
public interface CudaDevice {
  /**
   * Opens a GPU.
   *
   * @param ordinal CUDA's number for it, from 0, among those in {@code CUDA_VISIBLE_DEVICES}
   * @return the device
   * @throws JcclException if there is no driver or no GPU at all
   */
  static CudaDevice of(int ordinal) {
    return GpuDevice.open(ordinal);
  }

  /** {@return CUDA's number for this device} */
  int ordinal();

  /**
   * Views GPU memory that other code allocated, and which must outlive the calls that use it.
   *
   * @param address a device pointer, aligned to the type
   * @param type the type of the elements
   * @param count the number of elements
   * @return a buffer that owns nothing
   */
  Buffer wrap(long address, DataType type, long count);

  /** {@return a new stream, which does not synchronise with the default one} */
  CudaStream newStream();

  /**
   * Views a stream that other code created.
   *
   * @param handle a {@code CUstream} or {@code cudaStream_t}; 0 is the default stream
   * @return a stream that owns nothing
   */
  CudaStream wrapStream(long handle);
}
