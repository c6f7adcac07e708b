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
  private static final int MIN_VECTOR_COUNT = 8;

  /**
   * The largest divisor that {@link IntegerAverageKernel} supports for bytes. With more ranks than
   * this, the dividing pass stays scalar, which hardly matters because it is one of many passes.
   */
  private static final int MAX_DIVISOR = 127;

  /**
   * How many more elements scalar code must reduce before a vector kernel that was too slow is
   * probed again.
   */
  private static final long RETRY_ELEMENTS = 1L << 32;

  /** A kernel that takes any multiple of {@code step} elements, a power of two. */
  record BulkKernel(MethodHandle kernel, int step) {}

  final KernelSpec spec;
  final BulkKernel scalar;
  private final MethodHandle tailKernel;
  private final boolean vectorizable;
  private @Nullable BulkKernel vector;
  private volatile @Nullable BulkKernel adopted;

  /**
   * The number of elements that scalar code has reduced. It is only a hint, so updates by different
   * ranks may race.
   */
  private long demand;

  private volatile long warmUpThreshold;

  private KernelSelector(KernelSpec spec, boolean mayVectorize) {
    this.spec = spec;
    KernelFactory factory = new KernelFactory(ScalarKernel.class, spec);
    scalar = new BulkKernel(factory.run(), SCALAR_STEP);
    tailKernel = factory.runTail();
    vectorizable = mayVectorize && KernelWarmUp.IS_SUPPORTED && spec.divisor() <= MAX_DIVISOR;
  }

  static KernelSelector of(KernelSpec spec) {
    return ALL.computeIfAbsent(spec, _ -> new KernelSelector(spec, true));
  }

  /** Returns a selector that no other reducer shares, and that never requests a warm-up. */
  static KernelSelector scalarOnly(KernelSpec spec) {
    return new KernelSelector(spec, false);
  }

  void run(
      ReduceInput a, ReduceInput b, MemorySegment out, long outOffset, Scratch scratch, int count) {
    BulkKernel bulk = adopted;
    if (bulk == null) {
      bulk = scalar;
      if (count >= MIN_VECTOR_COUNT && vectorizable) {
        demand += count;
        if (demand >= warmUpThreshold) {
          requestWarmUp();
        }
      }
    }
    run(bulk, a, b, out, outOffset, scratch, count);
  }

  void run(
      BulkKernel bulk,
      ReduceInput a,
      ReduceInput b,
      MemorySegment out,
      long outOffset,
      Scratch scratch,
      int count) {
    int bulkCount = count & -bulk.step();
    try {
      if (bulkCount > 0 || count == 0) { // the warm-up makes empty calls to get the kernel compiled
        bulk.kernel().invokeExact(a, b, out, outOffset, scratch, bulkCount);
      }
      if (bulkCount < count) {
        tailKernel.invokeExact(a, b, out, outOffset, scratch, bulkCount, count);
      }
    } catch (RuntimeException | Error e) {
      throw e;
    } catch (Throwable e) {
      throw new AssertionError("kernels throw no checked exception", e);
    }
  }

  /** Requests the warm-up of the vector kernel, unless it has been requested already. */
  synchronized void requestWarmUp() {
    if (warmUpThreshold != Long.MAX_VALUE) {
      warmUpThreshold = Long.MAX_VALUE;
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
  BulkKernel vector() {
    if (vector == null) {
      MethodHandle kernel = new KernelFactory(Vectors.template(spec), spec).run();
      vector = new BulkKernel(kernel, Vectors.BYTES / spec.type().byteSize());
    }
    return vector;
  }

  /** Warms up the vector kernel, and adopts it if it is faster than the scalar one. */
  void warmUp() {
    switch (JitWarmUpProbe.probe(this)) {
      case FASTER -> adopt(vector());
      case SLOWER ->
          warmUpThreshold = 2 * demand + RETRY_ELEMENTS; // the JIT may only have been busy
      case CANCELLED -> KernelWarmUp.add(this);
    }
  }

  /** Makes {@code bulk} the kernel for the bulk of all further calls. */
  void adopt(BulkKernel bulk) {
    adopted = bulk;
  }

  boolean hasAdopted() {
    return adopted != null;
  }
}
