package io.jccl.reduce;

import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * Holds the kernels for one {@link KernelSpec}, and selects the one to run. All ranks in the JVM
 * share it. The scalar kernel does the bulk of each call until a {@link JitWarmUpProbe} has found
 * the vector kernel faster. Scalar code always does the remaining elements.
 */
final class KernelSelector {
  private static final Map<KernelSpec, KernelSelector> ALL = new ConcurrentHashMap<>();

  /** From this many elements on, the scalar kernel gains by copying to arrays. */
  private static final int SCALAR_STEP = 64;

  /** Shorter calls do not request a vector kernel, since it would not repay its compilation. */
  private static final int SHORT = 8;

  /**
   * The largest divisor that {@link IntegerAverageKernel} supports for bytes. With more ranks than
   * this, one scalar pass among so many hardly matters.
   */
  private static final int MAX_DIVISOR = 127;

  /**
   * How many more elements scalar code must reduce before a vector kernel that was too slow is
   * probed again.
   */
  private static final long RETRY = 1L << 32;

  /** A kernel that takes any multiple of {@code step} elements, a power of two. */
  record Bulk(MethodHandle kernel, int step) {}

  final KernelSpec spec;
  final Bulk scalar;
  private final MethodHandle finish;
  private final boolean vectorizable;
  private @Nullable Bulk vector;
  private volatile @Nullable Bulk winner;

  /**
   * The number of elements that scalar code has reduced. It is only a hint, so updates by different
   * ranks may race.
   */
  private long demand;

  private volatile long askAt;

  KernelSelector(KernelSpec spec) {
    this.spec = spec;
    KernelFactory template = new KernelFactory(ScalarKernel.class, spec);
    scalar = new Bulk(template.run(), SCALAR_STEP);
    finish = template.finish();
    vectorizable = KernelWarmUp.POSSIBLE && spec.divisor() <= MAX_DIVISOR;
  }

  static KernelSelector of(KernelSpec spec) {
    return ALL.computeIfAbsent(spec, KernelSelector::new);
  }

  void run(
      ReduceInput a, ReduceInput b, MemorySegment out, long outAt, Scratch scratch, int count) {
    Bulk bulk = winner;
    if (bulk == null) {
      bulk = scalar;
      if (count >= SHORT && vectorizable) {
        demand += count;
        if (demand >= askAt) {
          ask();
        }
      }
    }
    run(bulk, a, b, out, outAt, scratch, count);
  }

  void run(
      Bulk bulk,
      ReduceInput a,
      ReduceInput b,
      MemorySegment out,
      long outAt,
      Scratch scratch,
      int count) {
    int whole = count & -bulk.step();
    try {
      if (whole > 0 || count == 0) { // the warm-up makes empty calls to get the kernel compiled
        bulk.kernel().invokeExact(a, b, out, outAt, scratch, whole);
      }
      if (whole < count) {
        finish.invokeExact(a, b, out, outAt, scratch, whole, count);
      }
    } catch (RuntimeException | Error e) {
      throw e;
    } catch (Throwable e) {
      throw new AssertionError("kernels throw no checked exception", e);
    }
  }

  /** Requests the warm-up of the vector kernel, unless it has been requested already. */
  synchronized void ask() {
    if (askAt != Long.MAX_VALUE) {
      askAt = Long.MAX_VALUE;
      KernelWarmUp.add(this);
    }
  }

  long demand() {
    return demand;
  }

  /**
   * Returns the vector kernel, compiled or not. Creating it is slow, so this is for the warm-up
   * thread.
   */
  Bulk vector() {
    if (vector == null) {
      MethodHandle kernel = new KernelFactory(Vectors.template(spec), spec).run();
      vector = new Bulk(kernel, Vectors.BYTES / spec.type().byteSize());
    }
    return vector;
  }

  /** Warms up the vector kernel, and adopts it if it is faster than the scalar one. */
  void race() {
    switch (JitWarmUpProbe.ofVector(this)) {
      case WON -> adopt(vector());
      case LOST -> askAt = 2 * demand + RETRY; // the JIT may only have been busy
      case CALLED_OFF -> KernelWarmUp.add(this);
    }
  }

  /** Makes {@code bulk} the kernel for the bulk of all further calls. */
  void adopt(Bulk bulk) {
    winner = bulk;
  }

  boolean hasAdopted() {
    return winner != null;
  }
}
