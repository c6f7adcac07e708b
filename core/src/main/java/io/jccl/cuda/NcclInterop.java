package io.jccl.cuda;

import static io.jccl.cuda.CudaDriver.cuCtxGetDevice;

import io.jccl.Buffer;
import io.jccl.CudaDevice;
import io.jccl.CudaStream;
import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.ReduceOp;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** What {@code libnccl.so.2} needs of CUDA, for callers who have pointers in place of objects. */
public final class NcclInterop {
  /** A factor in GPU memory travels as a NaN with this top, and the address below it. */
  private static final long IN_MEMORY = 0x7ffdL << 48;

  private static final long ADDRESS = (1L << 48) - 1;
  private static final Map<Long, DeviceRegion> ALLOCATED = new ConcurrentHashMap<>();

  private NcclInterop() {}

  /** How many GPUs there are: 0 if there is no driver. */
  public static int deviceCount() {
    try {
      return GpuDevice.count();
    } catch (JcclException noDriver) {
      return 0;
    }
  }

  /** This thread's GPU, as {@code cudaGetDevice} gives it; -1 if there is none. */
  public static int currentDevice() {
    return deviceCount() == 0
        ? -1
        : (int) CudaDriver.output(out -> cuCtxGetDevice.invoke(out, 0, 0, 0));
  }

  /** The GPU on which an address lies; -1 for the host's memory. The driver must have started. */
  public static int deviceOf(long address) {
    return GpuMemory.ordinalOf(address);
  }

  /** Like {@link CudaDevice#wrap}, without asking CUDA whether the memory is there. */
  public static Buffer view(CudaDevice device, long address, DataType type, long count) {
    return GpuBuffer.trusting(GpuDevice.of(device), address, type, count);
  }

  /** The address of memory that the ranks of other processes can read in place. */
  public static long allocate(CudaDevice device, long bytes) {
    DeviceRegion region = ExportableAllocation.allocate(GpuDevice.of(device), Math.max(bytes, 1));
    ALLOCATED.put(region.address, region);
    return region.address;
  }

  /** Frees what {@link #allocate} gave. False for any other address. */
  public static boolean free(long address) {
    DeviceRegion region = ALLOCATED.remove(address);
    if (region != null) {
      region.close();
    }
    return region != null;
  }

  /** Waits for a stream, and throws only those of its failures that the program has not seen. */
  public static void await(CudaStream stream) {
    ((GpuStream) stream).forgetSeenFailures();
    stream.synchronize();
  }

  /** Makes later work on one stream wait for what is on another now. */
  public static void follow(CudaStream later, CudaStream earlier) {
    ((GpuStream) later).follow((GpuStream) earlier);
  }

  public static boolean isCapturing(CudaStream stream) {
    return ((GpuStream) stream).isCapturing();
  }

  /** A pre-multiplied sum whose factor lies in GPU memory, and is read when the call runs. */
  public static ReduceOp preMulSumAt(long address) {
    if ((address & ~ADDRESS) != 0) {
      throw new IllegalArgumentException("scalar is 0x%x; expected an address".formatted(address));
    }
    return ReduceOp.preMulSum(Double.longBitsToDouble(IN_MEMORY | address));
  }

  /** Whether an op's scalar is from {@link #preMulSumAt}. */
  public static boolean isInMemory(double scalar) {
    return (Double.doubleToRawLongBits(scalar) & ~ADDRESS) == IN_MEMORY;
  }

  static long addressIn(double scalar) {
    return Double.doubleToRawLongBits(scalar) & ADDRESS;
  }
}
