package io.jccl.cuda.driver;

import static io.jccl.cuda.driver.CudaDriver.cuCtxEnablePeerAccess;
import static io.jccl.cuda.driver.CudaDriver.cuCtxPopCurrent_v2;
import static io.jccl.cuda.driver.CudaDriver.cuCtxPushCurrent_v2;
import static io.jccl.cuda.driver.CudaDriver.cuDeviceCanAccessPeer;
import static io.jccl.cuda.driver.CudaDriver.cuDeviceGet;
import static io.jccl.cuda.driver.CudaDriver.cuDeviceGetAttribute;
import static io.jccl.cuda.driver.CudaDriver.cuDeviceGetCount;
import static io.jccl.cuda.driver.CudaDriver.cuDeviceGetPCIBusId;
import static io.jccl.cuda.driver.CudaDriver.cuDeviceGetUuid_v2;
import static io.jccl.cuda.driver.CudaDriver.cuDevicePrimaryCtxRetain;
import static io.jccl.cuda.driver.CudaDriver.cuGreenCtxGetDevResource;
import static io.jccl.cuda.driver.CudaDriver.cuStreamCreate;
import static io.jccl.cuda.driver.CudaDriver.cuStreamDestroy_v2;
import static io.jccl.cuda.driver.CudaDriver.cuStreamGetCtx;
import static io.jccl.cuda.driver.CudaDriver.cuStreamGetCtx_v2;
import static io.jccl.cuda.driver.CudaDriver.cuStreamWaitValue64_v2;
import static io.jccl.cuda.driver.CudaDriver.cuThreadExchangeStreamCaptureMode;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.OptionalInt;
import java.util.UUID;
import java.util.function.IntSupplier;
import java.util.stream.IntStream;

/** A GPU and its primary context. Each GPU has one instance, which lives as long as the JVM. */
public final class GpuContext {
  /** CUDA's per-thread default stream. This handle means a different stream on each thread. */
  public static final long PER_THREAD_STREAM = 2;

  private static final int MULTIPROCESSOR_COUNT = 16;
  private static final int COMPUTE_CAPABILITY_MAJOR = 75;
  private static final int COMPUTE_CAPABILITY_MINOR = 76;
  private static final int STREAM_NON_BLOCKING = 1;
  private static final int CAPTURE_MODE_RELAXED = 2;
  private static final int WAIT_UNTIL_AT_LEAST = 0;
  private static final int MAX_TEXT_BYTES = 256;

  // A CUdevResource: room for it, its type, and the offset of its number of multiprocessors.
  private static final int MAX_RESOURCE_BYTES = 1024;
  private static final int RESOURCE_OF_MULTIPROCESSORS = 1;
  private static final int RESOURCE_COUNT = 96;

  /** The output word for {@code cuCtxPopCurrent}, which is never read. */
  private static final long POPPED_CONTEXT = Arena.global().allocate(8, 8).address();

  private static final Map<Integer, GpuContext> OPENED = new HashMap<>(); // guarded by the class

  public final DeferredCleanup deferredCleanup = new DeferredCleanup();
  public final SpareStreams spareStreams = new SpareStreams(this);

  private final int ordinal;
  private final long handle;
  private final long context;
  private final LaunchLock launchLock = new LaunchLock();
  private final GpuMemory memory;

  private GpuContext(int ordinal) {
    this.ordinal = ordinal;
    this.handle = handle(ordinal);
    this.context = CudaDriver.output(out -> cuDevicePrimaryCtxRetain.call(out, handle, 0));
    this.memory = new GpuMemory(this);
  }

  public static synchronized GpuContext open(int ordinal) {
    int count = count();
    if (ordinal < 0 || ordinal >= count) {
      throw new IllegalArgumentException(
          "ordinal is %d; expected 0 to %d, as CUDA shows %d GPU(s)"
              .formatted(ordinal, count - 1, count));
    }
    return OPENED.computeIfAbsent(ordinal, GpuContext::new);
  }

  public static int count() {
    CudaDriver.start();
    return (int) CudaDriver.output(out -> cuDeviceGetCount.call(out, 0, 0));
  }

  /** Returns the ordinal of the GPU with a bus id, if this process sees it. This opens no GPU. */
  public static OptionalInt ordinalOf(String busId) {
    return IntStream.range(0, count())
        .filter(ordinal -> queryString(cuDeviceGetPCIBusId, ordinal).equalsIgnoreCase(busId))
        .findFirst();
  }

  private static long handle(int ordinal) {
    return CudaDriver.output(out -> cuDeviceGet.call(out, ordinal, 0));
  }

  /** Whether one GPU can access the memory of another. This opens neither GPU. */
  static boolean canAccessPeer(int ordinal, int peer) {
    return CudaDriver.output(out -> cuDeviceCanAccessPeer.call(out, handle(ordinal), handle(peer)))
        != 0;
  }

  /** Returns the string that a driver function gives for a GPU, without opening the GPU. */
  static String queryString(CudaDriver function, int ordinal) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment text = arena.allocate(MAX_TEXT_BYTES + 1);
      function.call(text.address(), MAX_TEXT_BYTES, handle(ordinal));
      return text.getString(0);
    }
  }

  public int ordinal() {
    return ordinal;
  }

  /**
   * Whether a handle is a stream that this GPU's kernels can be launched on: one of the primary
   * context, or of a green context. A green context is the primary context with only some of the
   * multiprocessors, and shares its modules, memory and events.
   */
  public boolean hasStream(long stream) {
    // Handles above CUDA's three special values are pointers, which the driver does not validate.
    boolean plausible = stream >= 0 && (stream <= 2 || (stream >= 1 << 16 && stream % 8 == 0));
    return plausible && (isPrimary(stream) || greenContextOf(stream) != 0);
  }

  private boolean isPrimary(long stream) {
    return CudaDriver.output(out -> invoke(cuStreamGetCtx, stream, out, 0, 0)) == context;
  }

  /** Returns a stream's green context if it has one on this GPU, and otherwise 0. */
  private long greenContextOf(long stream) {
    if (!cuStreamGetCtx_v2.isAvailable()) {
      return 0;
    }
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment contexts = arena.allocate(JAVA_LONG, 2); // the primary and the green one
      invoke(cuStreamGetCtx_v2, stream, contexts.address(), contexts.address() + 8);
      return contexts.get(JAVA_LONG, 0) == context ? contexts.get(JAVA_LONG, 8) : 0;
    }
  }

  /** Returns the number of multiprocessors that the kernels of a stream can use. */
  public int multiprocessorsOf(long stream) {
    long green = greenContextOf(stream);
    if (green == 0) {
      return multiprocessors();
    }
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment resource = arena.allocate(MAX_RESOURCE_BYTES, 8);
      call(cuGreenCtxGetDevResource, green, resource.address(), RESOURCE_OF_MULTIPROCESSORS);
      return resource.get(JAVA_INT, RESOURCE_COUNT);
    }
  }

  /**
   * Calls the driver in this GPU's context, and returns the status. The call runs in relaxed
   * capture mode, so it neither fails nor invalidates the graph if some thread is capturing one.
   */
  public int invoke(CudaDriver function, long... arguments) {
    return invoke(() -> function.invoke(arguments));
  }

  int invoke(IntSupplier call) {
    try (Arena arena = Arena.ofConfined()) {
      long mode = arena.allocateFrom(JAVA_INT, CAPTURE_MODE_RELAXED).address();
      int status = cuCtxPushCurrent_v2.invoke(context, 0, 0, 0);
      if (status == CudaDriver.SUCCESS) {
        cuThreadExchangeStreamCaptureMode.invoke(mode, 0, 0, 0);
        status = call.getAsInt();
        cuThreadExchangeStreamCaptureMode.invoke(mode, 0, 0, 0);
        cuCtxPopCurrent_v2.invoke(POPPED_CONTEXT, 0, 0, 0);
      }
      return status;
    }
  }

  /**
   * Leaves this GPU's context current on one of the library's own threads, in relaxed capture mode,
   * for other native code that calls CUDA there.
   */
  public void makeCurrent() {
    try (Arena arena = Arena.ofConfined()) {
      cuCtxPushCurrent_v2.invoke(context, 0, 0, 0);
      long mode = arena.allocateFrom(JAVA_INT, CAPTURE_MODE_RELAXED).address();
      cuThreadExchangeStreamCaptureMode.invoke(mode, 0, 0, 0);
    }
  }

  /**
   * Calls the driver in this GPU's context. Nothing between the push and the pop can move a virtual
   * thread to another carrier.
   */
  private int invokeInContext(CudaDriver function, long a, long b, long c, long d) {
    int status = cuCtxPushCurrent_v2.invoke(context, 0, 0, 0);
    if (status == CudaDriver.SUCCESS) {
      status = function.invoke(a, b, c, d);
      cuCtxPopCurrent_v2.invoke(POPPED_CONTEXT, 0, 0, 0);
    }
    return status;
  }

  /**
   * Like {@link #invoke}, for a call on a stream that has no effect if it fails. The driver can
   * find the context from any stream but the default ones, so the call is first tried without
   * pushing it. Pushing the context made small calls of 8 threads a fifth slower.
   */
  public int invokeOn(long stream, CudaDriver function, long a, long b, long c) {
    return stream > PER_THREAD_STREAM && function.invoke(a, b, c, 0) == CudaDriver.SUCCESS
        ? CudaDriver.SUCCESS
        : invokeInContext(function, a, b, c, 0);
  }

  /** Like {@link #invoke}, but throws if the call fails. */
  public void call(CudaDriver function, long... arguments) {
    function.check(invoke(function, arguments));
  }

  /**
   * Like {@link #call}, but under the {@link LaunchLock}, for putting work on a stream that may
   * have been idle.
   */
  void callSerialized(CudaDriver function, long a, long b, long c, long d) {
    boolean isLocked = launchLock.tryLock();
    try {
      function.check(invokeInContext(function, a, b, c, d));
    } finally {
      if (isLocked) {
        launchLock.unlock();
      }
    }
  }

  /** Makes later work on a stream wait until a 64-bit word is at least this value. */
  public void streamWaitValue(long stream, long address, long value) {
    callSerialized(cuStreamWaitValue64_v2, stream, address, value, WAIT_UNTIL_AT_LEAST);
  }

  public GpuMemory memory() {
    return memory;
  }

  public long createStream() {
    return CudaDriver.output(out -> call(cuStreamCreate, out, STREAM_NON_BLOCKING, 0, 0));
  }

  /**
   * Destroys a stream without waiting. This fails only in a broken context, where nothing is left
   * to free.
   */
  public void destroyStream(long stream) {
    invoke(cuStreamDestroy_v2, stream, 0, 0, 0);
  }

  public boolean isAccessibleBy(int peerOrdinal) {
    return canAccessPeer(peerOrdinal, ordinal);
  }

  /** Lets this GPU's kernels read and write the memory of a GPU to which it has peer access. */
  public void enablePeerAccess(GpuContext peer) {
    if (equals(peer)) {
      return;
    }
    int status = invoke(cuCtxEnablePeerAccess, peer.context, 0, 0, 0);
    if (status != CudaDriver.PEER_ACCESS_ALREADY_ENABLED) {
      cuCtxEnablePeerAccess.check(status);
    }
    peer.memory.grantPoolAccess(this);
  }

  /**
   * Returns the UUID, which is the same in every process, whatever {@code CUDA_VISIBLE_DEVICES}
   * does to the ordinals.
   */
  public UUID uuid() {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment bytes = arena.allocate(JAVA_LONG, 2);
      cuDeviceGetUuid_v2.call(bytes.address(), handle, 0);
      return new UUID(bytes.getAtIndex(JAVA_LONG, 0), bytes.getAtIndex(JAVA_LONG, 1));
    }
  }

  /** Returns the PCI bus id, such as {@code 0000:3b:00.0}. */
  public String busId() {
    return queryString(cuDeviceGetPCIBusId, ordinal).toLowerCase(Locale.ROOT);
  }

  public int multiprocessors() {
    return attribute(MULTIPROCESSOR_COUNT);
  }

  /** Returns the compute capability, such as 90. */
  public int architecture() {
    return architectureOf(ordinal);
  }

  /** Returns a GPU's compute capability, without opening the GPU. */
  static int architectureOf(int ordinal) {
    long handle = handle(ordinal);
    return 10 * attribute(COMPUTE_CAPABILITY_MAJOR, handle)
        + attribute(COMPUTE_CAPABILITY_MINOR, handle);
  }

  int attribute(int which) {
    return attribute(which, handle);
  }

  private static int attribute(int which, long handle) {
    return (int) CudaDriver.output(out -> cuDeviceGetAttribute.call(out, which, handle));
  }

  @Override
  public String toString() {
    return "GPU " + ordinal;
  }
}
