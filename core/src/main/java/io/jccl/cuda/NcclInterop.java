package io.jccl.cuda;

import static io.jccl.cuda.driver.CudaDriver.cuCtxGetDevice;

import io.jccl.Buffer;
import io.jccl.CudaDevice;
import io.jccl.CudaStream;
import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.ReduceOp;
import io.jccl.cuda.abi.FactorAddress;
import io.jccl.cuda.abi.Kernels;
import io.jccl.cuda.driver.AllocationQuery;
import io.jccl.cuda.driver.AllocationQuery.AllocationInfo;
import io.jccl.cuda.driver.CudaDriver;
import io.jccl.cuda.driver.DeviceRegion;
import io.jccl.cuda.driver.ExportableAllocation;
import io.jccl.cuda.driver.GpuContext;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * The CUDA operations that {@code libnccl.so.2} needs, whose callers have pointers instead of
 * objects.
 */
public final class NcclInterop {
  private static final Map<Long, DeviceRegion> ALLOCATED = new ConcurrentHashMap<>();

  private NcclInterop() {}

  /** Does the slow parts of a first init on a GPU that do not call CUDA. */
  public static void preload() {
    Kernels.readSource();
  }

  /** Returns the number of GPUs, or 0 if there is no usable driver. */
  public static int deviceCount() {
    try {
      return GpuContext.count();
    } catch (JcclException noDriver) {
      return 0;
    }
  }

  /** Returns this thread's GPU as {@code cudaGetDevice} would, or -1 if there is no GPU. */
  public static int currentDevice() {
    return deviceCount() == 0
        ? -1
        : (int) CudaDriver.output(out -> cuCtxGetDevice.invoke(out, 0, 0, 0));
  }

  /** Returns the GPU that holds an address, or -1 for host memory. The driver must have started. */
  public static int deviceOf(long address) {
    return allocationAt(address).ordinal();
  }

  public static AllocationInfo allocationAt(long address) {
    return AllocationQuery.forThisThread().describe(address);
  }

  /** Returns the id of the allocation at an address, or 0. CUDA never reuses an id. */
  public static long allocationId(long address) {
    return AllocationQuery.forThisThread().idOf(address);
  }

  /** Like {@link CudaDevice#wrap}, but does not ask CUDA whether the memory exists. */
  public static Buffer view(CudaDevice device, long address, DataType type, long count) {
    return GpuBuffer.wrappingUnchecked(GpuDevice.gpuOf(device), address, type, count);
  }

  /** Allocates memory that ranks in other processes can read in place, and returns its address. */
  public static long allocate(CudaDevice device, long bytes) {
    DeviceRegion region =
        ExportableAllocation.allocate(GpuDevice.gpuOf(device), Math.max(bytes, 1));
    ALLOCATED.put(region.address, region);
    return region.address;
  }

  /** Frees memory from {@link #allocate}. Returns false for any other address. */
  public static boolean free(long address) {
    DeviceRegion region = ALLOCATED.remove(address);
    if (region != null) {
      region.close();
    }
    return region != null;
  }

  /** Waits for a stream, and throws only failures that the program has not yet seen. */
  public static void await(CudaStream stream) {
    ((GpuStream) stream).forgetSeenFailures();
    stream.synchronize();
  }

  /** Makes later work on one stream wait for the work that is on another stream now. */
  public static void makeStreamWait(CudaStream later, CudaStream earlier) {
    ((GpuStream) later).waitFor((GpuStream) earlier);
  }

  public static boolean isCapturing(CudaStream stream) {
    return ((GpuStream) stream).isCapturing();
  }

  /** Returns a pre-multiplied sum whose factor is in GPU memory and is read when the call runs. */
  public static ReduceOp preMulSumAt(long address) {
    return ReduceOp.preMulSum(FactorAddress.encode(address));
  }

  /** Whether an op's scalar is from {@link #preMulSumAt}. */
  public static boolean isInMemory(double scalar) {
    return FactorAddress.isEncodedIn(scalar);
  }
}
