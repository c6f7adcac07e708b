package io.jccl.reduce;

import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.nio.ByteOrder;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * The Vector API's kernel for one {@link KernelSpec}, which all ranks in the JVM share. It is
 * thousands of times slower uncompiled, so ranks only use it once a {@link KernelWarmUp} has found
 * it faster than the {@link ArrayKernel}.
 */
final class VectorKernel {
  static final boolean HAS_MODULE =
      ModuleLayer.boot().findModule("jdk.incubator.vector").isPresent();

  /** Kernels that pack several elements into a lane need little-endian order. */
  static final boolean IS_SUPPORTED =
      HAS_MODULE && ByteOrder.nativeOrder() == ByteOrder.LITTLE_ENDIAN;

  /** A kernel takes any multiple of this many bytes, which is the widest vector that it uses. */
  static final int STEP_BYTES = 64;

  /**
   * The bytes that array kernels must have reduced before the warm-up starts. It takes a core for
   * about half a second, which a job with few or short reductions would never regain.
   */
  private static final long WARM_UP_DEMAND = 128 << 20;

  /** The further demand after which a kernel that was too slow is warmed up again. */
  private static final long RETRY_DEMAND = 1L << 34;

  /** The largest divisor that {@link IntegerAverageKernel} supports for bytes. */
  private static final int MAX_DIVISOR = 127;

  private static final Map<List<Object>, VectorKernel> ALL = new ConcurrentHashMap<>();

  final KernelSpec spec;
  private @Nullable MethodHandle code; // published by isAdopted
  private volatile boolean isAdopted;

  /** This is only a hint, so updates by different ranks may race. */
  private long demand;

  private volatile long threshold;

  VectorKernel(KernelSpec spec) {
    this.spec = spec;
    threshold = spec.divisor() <= MAX_DIVISOR ? WARM_UP_DEMAND : Long.MAX_VALUE;
  }

  static VectorKernel of(KernelSpec spec) {
    return ALL.computeIfAbsent(spec.key(), _ -> new VectorKernel(spec));
  }

  boolean isAdopted() {
    return isAdopted;
  }

  /**
   * Records bytes that an array kernel reduces in place of this one. Returns true to the one caller
   * that should now start the warm-up.
   */
  boolean addDemand(long bytes) {
    demand += bytes;
    return demand >= threshold && claimWarmUp();
  }

  private synchronized boolean claimWarmUp() {
    boolean isClaimed = demand >= threshold;
    if (isClaimed) {
      threshold = Long.MAX_VALUE;
    }
    return isClaimed;
  }

  /** Lets the next demand start another warm-up, after one that was stopped. */
  void allowRetry() {
    threshold = 0;
  }

  /** Allows another warm-up much later, since the JIT may only have been busy. */
  void postponeRetry() {
    threshold = 2 * demand + RETRY_DEMAND;
  }

  /** Lets ranks use this kernel from now on. */
  void adopt() {
    code();
    isAdopted = true;
  }

  /** Runs one pass over {@code count} elements, which fill whole steps. */
  void run(
      ReduceInput a, ReduceInput b, MemorySegment out, long outOffset, Scratch scratch, int count) {
    try {
      code().invokeExact(a, b, out, outOffset, scratch, count);
    } catch (RuntimeException | Error e) {
      throw e;
    } catch (Throwable e) {
      throw new AssertionError("kernels throw no checked exception", e);
    }
  }

  /** Creating the code loads the Vector API, which is slow, so the warm-up does it. */
  private MethodHandle code() {
    if (code == null) {
      code = KernelFactory.create(Vectors.template(spec), spec);
    }
    return code;
  }
}
