package io.jccl.reduce;

import io.jccl.reduce.KernelSelector.Bulk;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.concurrent.locks.LockSupport;

/**
 * Exercises the two kernels of a pass until the JIT has compiled them, which shows only in their
 * speed.
 *
 * <p>C2 leaves out each path that it has not seen taken, and drops back to the interpreter if one
 * is taken after all. So the vector kernel must keep winning through every mix of confined and
 * other scopes, each at every length from one vector to beyond any unrolling.
 */
final class JitWarmUpProbe {
  /** Compiled by C2, the slowest kernel takes 1 ns a byte. Uncompiled ones take many times that. */
  private static final int COMPILED_NANOS_A_BYTE = 3;

  /** Enough for C2 to take up both of the scalar kernel's loops. */
  private static final int SCALAR_CALLS = 6000;

  /**
   * C2 takes up a method after 5,000 calls. Most are empty: real work makes the Vector API's
   * fallback code hot as well, and compiling that doubled the warm-up.
   */
  private static final int EMPTY_CALLS = 256;

  /** Rounds without a pause, which make those 5,000 calls. */
  private static final int EAGER_ROUNDS = 24;

  private static final int ROUNDS = 500;
  private static final long PAUSE_NANOS = 10_000_000;
  private static final int MOST_VECTORS = 36;
  private static final int TIMED_BYTES = 2048;
  private static final int SCOPE_MIXES = 8;
  private static final MemorySegment UNCONFINED = Arena.global().allocate(2 * TIMED_BYTES);

  static {
    loadSubclasses(MemorySegment.class);
    loadSubclasses(MemorySegment.Scope.class);
  }

  private final KernelSelector selector;
  private final int timed;
  private final MemorySegment confined;
  private final MemorySegment array;
  private final ReduceInput a = new ReduceInput();
  private final ReduceInput b = new ReduceInput();
  private final Scratch scratch = new Scratch();

  private JitWarmUpProbe(KernelSelector selector, Arena arena) {
    this.selector = selector;
    timed = TIMED_BYTES / selector.spec.type().byteSize();
    confined = arena.allocate(2 * TIMED_BYTES);
    array = KernelSpec.newArray(selector.spec.type(), 2 * timed);
  }

  /** How a race ends. */
  enum Outcome {
    WON,
    LOST,
    CALLED_OFF
  }

  static Outcome ofVector(KernelSelector selector) {
    try (Arena arena = Arena.ofConfined()) {
      return new JitWarmUpProbe(selector, arena).run();
    }
  }

  /**
   * C2 takes a class for final until a subclass is loaded, and then throws its code away: the first
   * mapped file in the JVM would undo every kernel. Asking a sealed class for its subclasses loads
   * them.
   */
  private static void loadSubclasses(Class<?> type) {
    if (type.isSealed()) {
      for (Class<?> subclass : type.getPermittedSubclasses()) {
        loadSubclasses(subclass);
      }
    }
  }

  private Outcome run() {
    // The scalar kernel goes first: ranks are using it, and the Vector API takes long to load.
    for (int call = 0; call < SCALAR_CALLS; call++) {
      if (KernelWarmUp.shouldStop()) {
        return Outcome.CALLED_OFF;
      }
      time(selector.scalar, call / 4, call % 4 == 0 ? selector.scalar.step() : call % 4);
    }
    Bulk vector = selector.vector();
    int wins = 0;
    for (int round = 0; round < ROUNDS && wins < SCOPE_MIXES; round++) {
      if (KernelWarmUp.shouldStop()) {
        return Outcome.CALLED_OFF;
      }
      if (isCompiled(vector, round)) {
        wins = winsAfterEveryLength(vector, round) ? wins + 1 : 0;
      } else {
        wins = 0;
        LockSupport.parkNanos(round < EAGER_ROUNDS ? 0 : PAUSE_NANOS);
      }
    }
    return wins == SCOPE_MIXES ? Outcome.WON : Outcome.LOST;
  }

  private boolean isCompiled(Bulk vector, int round) {
    for (int call = 0; call < EMPTY_CALLS; call++) {
      time(vector, round, 0);
    }
    return time(vector, round, timed) < COMPILED_NANOS_A_BYTE * TIMED_BYTES;
  }

  private boolean winsAfterEveryLength(Bulk vector, int round) {
    for (int vectors = 1; vectors <= MOST_VECTORS; vectors++) {
      time(vector, round + vectors, Math.min(vectors * vector.step(), timed));
    }
    return time(vector, round, timed) < time(selector.scalar, round, timed);
  }

  /** Times one call, whose {@code mix} picks the operands' scopes and alignment. */
  private long time(Bulk bulk, int mix, int count) {
    long offset = mix % 64;
    a.set(memory(KernelSpec.A, mix), offset, 1);
    b.set(memory(KernelSpec.B, mix), offset, 1);
    long start = System.nanoTime();
    selector.run(bulk, a, b, memory(KernelSpec.OUT, mix), offset, scratch, count);
    return System.nanoTime() - start;
  }

  private MemorySegment memory(int operand, int mix) {
    if (selector.spec.isArray(operand)) {
      return array;
    }
    return (mix & operand) == 0 ? UNCONFINED : confined;
  }
}
