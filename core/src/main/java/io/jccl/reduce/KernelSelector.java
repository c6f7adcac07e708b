package io.jccl.reduce;

import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * The kernels for one {@link KernelSpec}, shared by all ranks in the JVM. One takes the bulk of a
 * call: the scalar kernel, until the vector one has won its {@link JitWarmUpProbe}. Scalar code
 * finishes the rest.
 */
final class KernelSelector {
  private static final Map<KernelSpec, KernelSelector> ALL = new ConcurrentHashMap<>();

  /** From this many elements on, the scalar kernel's copying to arrays pays. */
  private static final int SCALAR_STEP = 64;

  /** Shorter calls ask for no vector kernel: it would not repay its compilation. */
  private static final int SHORT = 8;

  /**
   * What {@link IntegerAverageKernel} can divide bytes by. Among more ranks, one pass is not
   * noticed.
   */
  private static final int MAX_DIVISOR = 127;

  /** How many more elements scalar code serves before a vector kernel that lost may try again. */
  private static final long RETRY = 1L << 32;

  /** A kernel that takes any multiple of {@code step} elements, a power of two. */
  record Bulk(MethodHandle kernel, int step) {}

  final KernelSpec spec;
  final Bulk scalar;
  private final MethodHandle finish;
  private final boolean vectorizable;
  private @Nullable Bulk vector;
  private volatile @Nullable Bulk winner;

  /** The elements that scalar code has served. Ranks may lose each other's counts: it is a hint. */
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
      if (whole > 0 || count == 0) { // Race makes empty calls to have the kernel compiled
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

  /** Asks for the vector kernel, unless that has been done. */
  synchronized void ask() {
    if (askAt != Long.MAX_VALUE) {
      askAt = Long.MAX_VALUE;
      KernelWarmUp.add(this);
    }
  }

  long demand() {
    return demand;
  }

  /** The vector kernel, compiled or not. For the warm-up thread, since making it takes long. */
  Bulk vector() {
    if (vector == null) {
      MethodHandle kernel = new KernelFactory(Vectors.template(spec), spec).run();
      vector = new Bulk(kernel, Vectors.BYTES / spec.type().byteSize());
    }
    return vector;
  }

  /** Adopts the vector kernel if it wins. */
  void race() {
    switch (JitWarmUpProbe.ofVector(this)) {
      case WON -> adopt(vector());
      case LOST -> askAt = 2 * demand + RETRY; // the JIT may only have been busy
      case CALLED_OFF -> KernelWarmUp.add(this);
    }
  }

  /** Gives the bulk of every call to {@code bulk}, for good. */
  void adopt(Bulk bulk) {
    winner = bulk;
  }

  boolean hasAdopted() {
    return winner != null;
  }
}
