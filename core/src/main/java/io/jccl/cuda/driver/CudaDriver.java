package io.jccl.cuda.driver;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.JcclException;
import io.jccl.os.Errors;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.util.Arrays;
import java.util.function.LongConsumer;

/**
 * The functions of the CUDA driver API, under their names in {@code libcuda}.
 *
 * <p>{@code cuMemFree} and {@code cuMemFreeHost} wait for every running kernel and meanwhile block
 * other threads' launches, for which those kernels may be waiting. So the first is left out, and
 * the second is only called behind the {@link LaunchBarrier}.
 */
public enum CudaDriver {
  cuInit,
  cuDriverGetVersion,
  cuGetErrorName,
  cuDeviceGet,
  cuDeviceGetCount,
  cuDeviceGetAttribute,
  cuDeviceGetName,
  cuDeviceGetPCIBusId,
  cuDeviceGetUuid_v2,
  cuDeviceCanAccessPeer,
  cuDevicePrimaryCtxRetain,
  cuCtxPushCurrent_v2,
  cuCtxPopCurrent_v2,
  cuCtxGetDevice,
  cuCtxEnablePeerAccess,
  cuPointerGetAttribute,
  cuPointerGetAttributes,
  cuMemPoolCreate,
  cuMemPoolSetAccess,
  cuMemAllocFromPoolAsync,
  cuMemFreeAsync,
  cuMemHostAlloc,
  cuMemFreeHost,
  cuMemHostRegister_v2,
  cuMemHostUnregister,
  cuMemGetAllocationGranularity,
  cuMemCreate,
  cuMemRelease,
  cuMemAddressReserve,
  cuMemAddressFree,
  cuMemMap,
  cuMemUnmap,
  cuMemSetAccess,
  cuMemExportToShareableHandle,
  cuMemImportFromShareableHandle,
  cuMemGetHandleForAddressRange,
  cuMemGetInfo_v2,
  cuIpcGetMemHandle,
  cuIpcOpenMemHandle_v2,
  cuIpcCloseMemHandle,
  cuMemsetD8Async,
  cuMemcpyAsync,
  cuStreamCreate,
  cuStreamDestroy_v2,
  cuStreamGetCtx,
  cuStreamGetCtx_v2(12050),
  cuGreenCtxGetDevResource(12040),
  cuStreamGetId,
  cuStreamIsCapturing,
  cuStreamGetCaptureInfo_v2,
  cuStreamGetCaptureInfo_v3(12030),
  cuStreamUpdateCaptureDependencies,
  cuStreamQuery,
  cuStreamSynchronize,
  cuStreamWaitValue64_v2,
  cuStreamWaitEvent,
  cuEventCreate,
  cuEventRecord,
  cuEventQuery,
  cuEventDestroy_v2,
  cuUserObjectCreate,
  cuGraphRetainUserObject,
  cuGraphAddEventWaitNode,
  cuGraphAddEventRecordNode,
  cuGraphAddDependencies,
  cuGraphRemoveDependencies,
  cuThreadExchangeStreamCaptureMode,
  cuStreamBeginCapture_v2,
  cuStreamEndCapture,
  cuGraphInstantiateWithFlags,
  cuGraphUpload,
  cuGraphLaunch,
  cuGraphDestroy,
  cuGraphExecDestroy,
  cuModuleLoadData,
  cuModuleGetFunction,
  cuLaunchKernelEx;

  public static final int SUCCESS = 0;
  static final int OUT_OF_MEMORY = 2;
  public static final int NOT_READY = 600;
  static final int PEER_ACCESS_ALREADY_ENABLED = 704;
  public static final int STREAM_CAPTURE_IMPLICIT = 906;

  private static final String INSTALL_HINT = "install NVIDIA's driver for CUDA 12 or later";
  private static boolean started; // guarded by the class

  @SuppressWarnings("ImmutableEnumChecker") // set by start, before any use
  private MemorySegment address = MemorySegment.NULL;

  /** The version of CUDA that added the function, or 0 if every supported driver has it. */
  private final int since;

  CudaDriver() {
    this(0);
  }

  CudaDriver(int since) {
    this.since = since;
  }

  /** Loads and initialises the driver on the first call. */
  static synchronized void start() {
    if (started) {
      return;
    }
    SymbolLookup library =
        NativeCalls.library("libcuda.so.1")
            .orElseThrow(
                () -> Errors.cuda("no GPU driver: libcuda.so.1 was not found; " + INSTALL_HINT));
    for (CudaDriver function : values()) {
      function.address = library.find(function.name()).orElse(MemorySegment.NULL);
      if (function.since == 0 && function.address.address() == 0) {
        throw Errors.cuda("the GPU driver lacks " + function + "; " + INSTALL_HINT);
      }
    }
    requestMaxHardwareQueues();
    int status = cuInit.invoke(0, 0, 0, 0);
    if (status != SUCCESS) {
      throw Errors.cuda(
          "no usable GPU: cuInit gave %s; check nvidia-smi and CUDA_VISIBLE_DEVICES, or %s"
              .formatted(nameOf(status), INSTALL_HINT));
    }
    started = true;
  }

  /**
   * Asks for 32 hardware queues instead of the default 8, unless the user has set the variable. A
   * stream with work behind a waiting kernel occupies a queue. If no queue is left, the kernel that
   * it waits for cannot start.
   */
  private static void requestMaxHardwareQueues() {
    MemorySegment setenv = Linker.nativeLinker().defaultLookup().findOrThrow("setenv");
    try (Arena arena = Arena.ofConfined()) {
      long name = arena.allocateFrom("CUDA_DEVICE_MAX_CONNECTIONS").address();
      long overwrite = 0;
      NativeCalls.call(setenv, name, arena.allocateFrom("32").address(), overwrite, 0, 0, 0);
    }
  }

  /** Returns the newest CUDA version that the driver supports, such as 12040. */
  static int version() {
    return (int) output(version -> cuDriverGetVersion.call(version, 0, 0));
  }

  /** Whether the driver has this function. */
  boolean isAvailable() {
    return address.address() != 0 && version() >= since;
  }

  /** Runs a call that has an output pointer, and returns the 4 or 8 bytes that it stores there. */
  public static long output(LongConsumer call) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment word = arena.allocate(JAVA_LONG);
      call.accept(word.address());
      return word.get(JAVA_LONG, 0);
    }
  }

  MemorySegment address() {
    return address;
  }

  /** Calls the function, and returns its {@code CUresult}. */
  public int invoke(long a, long b, long c, long d) {
    return NativeCalls.call(address, a, b, c, d, 0, 0);
  }

  /**
   * Calls the function with up to seven arguments. This overload allocates, so hot paths avoid it.
   */
  public int invoke(long[] arguments) {
    if (arguments.length > 6) {
      return SevenArguments.call(address, arguments);
    }
    long[] all = Arrays.copyOf(arguments, 6);
    return NativeCalls.call(address, all[0], all[1], all[2], all[3], all[4], all[5]);
  }

  /** Calls a function that needs no context, and throws if it fails. */
  public void call(long a, long b, long c) {
    check(invoke(a, b, c, 0));
  }

  void check(int status) {
    if (status != SUCCESS) {
      throw error(status);
    }
  }

  public JcclException error(int status) {
    return Errors.cuda("CUDA failed: " + this + " gave " + nameOf(status));
  }

  private static String nameOf(int status) {
    long name = output(out -> cuGetErrorName.invoke(status, out, 0, 0));
    return name == 0
        ? "error " + status
        : MemorySegment.ofAddress(name).reinterpret(Integer.MAX_VALUE).getString(0);
  }

  /** Calls a function whose last argument goes on the stack. The handle is linked on first use. */
  private static final class SevenArguments {
    private static final MethodHandle CALL =
        Linker.nativeLinker()
            .downcallHandle(
                FunctionDescriptor.of(
                    JAVA_INT, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG,
                    JAVA_LONG));

    static int call(MemorySegment function, long[] a) {
      try {
        return (int) CALL.invokeExact(function, a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
      } catch (Throwable t) {
        throw Errors.internal("a call into CUDA threw " + t, t);
      }
    }
  }
}
