package io.jccl.nccl;

import io.jccl.Buffer;
import io.jccl.CudaDevice;
import io.jccl.CudaStream;
import io.jccl.DataType;
import io.jccl.ReduceOp;

/** The answers of a machine without a GPU. */
@SuppressWarnings("DoNotCallSuggester")
final class Interop {
  private Interop() {}

  static int currentDevice() {
    return -1;
  }

  static int deviceCount() {
    return 0;
  }

  static int deviceOf(long address) {
    return -1;
  }

  static Buffer view(CudaDevice device, long address, DataType type, long count) {
    return device.wrap(address, type, count);
  }

  static long allocate(CudaDevice device, long bytes) {
    throw new IllegalStateException("no GPU");
  }

  static boolean free(long address) {
    return false;
  }

  static void follow(CudaStream later, CudaStream earlier) {
    throw new IllegalStateException("no GPU");
  }

  static boolean isCapturing(CudaStream stream) {
    return false;
  }

  static ReduceOp preMulSum(DataType type, long bits) {
    return ReduceOp.preMulSum(
        switch (type) {
          case FLOAT32 -> Float.intBitsToFloat((int) bits);
          case FLOAT64 -> Double.longBitsToDouble(bits);
          case INT8, UINT8, INT32, UINT32, INT64, UINT64 -> (double) bits;
          default -> throw new IllegalStateException("no scalar of " + type);
        });
  }

  static ReduceOp preMulSumAt(DataType type, long address) {
    throw new IllegalStateException("no GPU");
  }
}
