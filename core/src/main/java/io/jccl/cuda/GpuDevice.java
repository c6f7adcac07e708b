package io.jccl.cuda;

import static io.jccl.cuda.Driver.cuCtxEnablePeerAccess;
import static io.jccl.cuda.Driver.cuCtxPopCurrent_v2;
import static io.jccl.cuda.Driver.cuCtxPushCurrent_v2;
import static io.jccl.cuda.Driver.cuDeviceCanAccessPeer;
import static io.jccl.cuda.Driver.cuDeviceGet;
import static io.jccl.cuda.Driver.cuDeviceGetAttribute;
import static io.jccl.cuda.Driver.cuDeviceGetCount;
import static io.jccl.cuda.Driver.cuDevicePrimaryCtxRetain;
import static io.jccl.cuda.Driver.cuStreamCreate;
import static io.jccl.cuda.Driver.cuStreamDestroy_v2;
import static io.jccl.cuda.Driver.cuStreamGetCtx;

import io.jccl.Buffer;
import io.jccl.CudaDevice;
import io.jccl.CudaStream;
import io.jccl.DataType;
import io.jccl.os.Errors;
import io.jccl.settings.Settings;
import java.lang.foreign.Arena;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** A GPU and its primary context. There is one object for each, which lives as long as the JVM. */
public final class GpuDevice implements CudaDevice {
  private static final int MULTIPROCESSOR_COUNT = 16;
  private static final int COMPUTE_CAPABILITY_MAJOR = 75;
  private static final int COMPUTE_CAPABILITY_MINOR = 76;
  private static final int STREAM_NON_BLOCKING = 1;
  private static final int RESERVED_STREAMS = 256;

  /** Receives the context that is popped, which nobody reads. */
  private static final long POPPED = Arena.global().allocate(8, 8).address();

  private static final Map<Integer, GpuDevice> OPENED = new HashMap<>(); // guarded by the class

  /** The ranks on this GPU that are open. */
  final Set<Lane> lanes = ConcurrentHashMap.newKeySet();

  private final int ordinal;
  private final long handle;
  private final long context;
  private final Turns turns = new Turns();
  private final GpuMemory memory;
  private @Nullable Kernels kernels; // guarded by this

  private GpuDevice(int ordinal) {
    this.ordinal = ordinal;
    this.handle = Driver.output(out -> cuDeviceGet.call(out, ordinal, 0));
    this.context = Driver.output(out -> cuDevicePrimaryCtxRetain.call(out, handle, 0));
    reserveStreams();
    this.memory = new GpuMemory(this);
  }

  public static synchronized GpuDevice open(int ordinal) {
    Driver.start();
    long count = Driver.output(out -> cuDeviceGetCount.call(out, 0, 0));
    if (ordinal < 0 || ordinal >= count) {
      throw new IllegalArgumentException(
          "ordinal is %d; expected 0 to %d, as CUDA shows %d GPU(s)"
              .formatted(ordinal, count - 1, count));
    }
    return OPENED.computeIfAbsent(ordinal, GpuDevice::new);
  }

  /** The driver waits for all kernels when it enlarges its table of streams. Have it do so now. */
  private void reserveStreams() {
    for (long stream : LongStream.generate(this::createStream).limit(RESERVED_STREAMS).toArray()) {
      destroyStream(stream);
    }
  }

  @Override
  public int ordinal() {
    return ordinal;
  }

  @Override
  public Buffer wrap(long address, DataType type, long count) {
    return GpuBuffer.wrapping(this, address, type, count);
  }

  @Override
  public CudaStream newStream() {
    return new GpuStream(this, createStream(), true);
  }

  @Override
  public CudaStream wrapStream(long stream) {
    // Handles above CUDA's three special ones are pointers, which the driver follows blindly.
    boolean plausible = stream >= 0 && (stream <= 2 || (stream >= 1 << 16 && stream % 8 == 0));
    if (!plausible || Driver.output(out -> invoke(cuStreamGetCtx, stream, out, 0, 0)) != context) {
      throw new IllegalArgumentException(
          "handle is 0x%x; expected a stream in the primary context of %s".formatted(stream, this));
    }
    return new GpuStream(this, stream, false);
  }

  /**
   * Calls the driver in this GPU's context, and returns the status. Nothing between the push and
   * the pop can move a virtual thread to another carrier.
   */
  int invoke(Driver function, long a, long b, long c, long d) {
    int status = cuCtxPushCurrent_v2.invoke(context, 0, 0, 0);
    if (status == Driver.SUCCESS) {
      status = function.invoke(a, b, c, d);
      cuCtxPopCurrent_v2.invoke(POPPED, 0, 0, 0);
    }
    return status;
  }

  /**
   * Like {@link #invoke}, for a call about a stream that does nothing if it fails. Any stream but
   * the default ones can tell the driver its context, so it is first tried without: pushing one
   * made small calls of 8 threads a fifth slower.
   */
  int invokeOn(long stream, Driver function, long a, long b, long c) {
    return stream > GpuStream.PER_THREAD && function.invoke(a, b, c, 0) == Driver.SUCCESS
        ? Driver.SUCCESS
        : invoke(function, a, b, c, 0);
  }

  /** Like {@link #invoke}, but throws if the call fails. */
  void call(Driver function, long a, long b, long c, long d) {
    function.check(invoke(function, a, b, c, d));
  }

  /** Like {@link #call}, to put work on a stream that may have been quiet. See {@link Turns}. */
  void callInTurn(Driver function, long a, long b, long c, long d) {
    boolean hasTurn = turns.begin();
    try {
      call(function, a, b, c, d);
    } finally {
      if (hasTurn) {
        turns.end();
      }
    }
  }

  GpuMemory memory() {
    return memory;
  }

  synchronized Kernels kernels(Settings settings) {
    if (kernels == null) {
      kernels = Kernels.load(this, settings);
    }
    return kernels;
  }

  long createStream() {
    return Driver.output(out -> call(cuStreamCreate, out, STREAM_NON_BLOCKING, 0, 0));
  }

  /** Does not wait. It fails only in a broken context, where nothing is left to give back. */
  void destroyStream(long stream) {
    invoke(cuStreamDestroy_v2, stream, 0, 0, 0);
  }

  /** Lets this GPU's kernels read and write another's memory. */
  void reach(GpuDevice peer) {
    if (Driver.output(out -> cuDeviceCanAccessPeer.call(out, handle, peer.handle)) == 0) {
      throw Errors.cuda(
          "%s has no peer access to %s; choose GPUs that 'nvidia-smi topo -p2p r' shows as OK"
              .formatted(this, peer));
    }
    int status = invoke(cuCtxEnablePeerAccess, peer.context, 0, 0, 0);
    if (status != Driver.PEER_ACCESS_ALREADY_ENABLED) {
      cuCtxEnablePeerAccess.check(status);
    }
    peer.memory.shareWith(this);
  }

  int multiprocessors() {
    return attribute(MULTIPROCESSOR_COUNT);
  }

  /** The compute capability, such as 90. */
  int architecture() {
    return 10 * attribute(COMPUTE_CAPABILITY_MAJOR) + attribute(COMPUTE_CAPABILITY_MINOR);
  }

  private int attribute(int which) {
    return (int) Driver.output(out -> cuDeviceGetAttribute.call(out, which, handle));
  }

  @Override
  public String toString() {
    return "GPU " + ordinal;
  }
}
