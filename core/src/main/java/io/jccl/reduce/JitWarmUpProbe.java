package io.jccl.reduce;

import io.jccl.reduce.KernelSelector.BulkKernel;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.concurrent.locks.LockSupport;

/**
 * Runs the scalar and the vector kernel of a pass until the JIT has compiled them, which can only
 * be told from their speed.
 *
 * <p>C2 leaves out each path that it has not seen taken, and falls back to the interpreter if one
 * is taken later. So the vector kernel must stay the faster one through every mix of confined and
 * other scopes, each at every length from one vector to more than any unrolled loop holds.
 */
final class JitWarmUpProbe {
  /**
   * The threshold for a compiled kernel. Compiled by C2, the slowest kernel takes 1 ns per byte,
   * and an uncompiled one takes many times that.
   */
  private static final int COMPILED_NANOS_PER_BYTE = 3;

  /** Enough calls for C2 to compile both loops of the scalar kernel. */
  private static final int SCALAR_CALLS = 6000;

  /**
   * The empty calls per round. C2 compiles a method after 5,000 calls. Most calls are empty because
   * real work makes the Vector API's fallback code hot as well, and compiling that doubles the
   * warm-up time.
   */
  private static final int EMPTY_CALLS = 256;

  /** The first rounds, which run without a pause and together make the 5,000 calls. */
  private static final int EAGER_ROUNDS = 24;

  private static final int ROUNDS = 500;
  private static final long PAUSE_NANOS = 10_000_000;
  private static final int MAX_VECTORS = 36;
  private static final int TIMED_BYTES = 2048;
  private static final int SCOPE_MIXES = 8;
  private static final MemorySegment UNCONFINED = Arena.global().allocate(2 * TIMED_BYTES);

  static {
    loadSubclasses(MemorySegment.class);
    loadSubclasses(MemorySegment.Scope.class);
  }

  private final KernelSelector selector;
  private final int timedCount;
  private final MemorySegment confined;
  private final MemorySegment array;
  private final ReduceInput a = new ReduceInput();
  private final ReduceInput b = new ReduceInput();
  private final Scratch scratch = new Scratch();

  private JitWarmUpProbe(KernelSelector selector, Arena arena) {
    this.selector = selector;
    timedCount = TIMED_BYTES / selector.spec.type().byteSize();
    confined = arena.allocate(2 * TIMED_BYTES);
    array = KernelSpec.newArray(selector.spec.type(), 2 * timedCount);
  }

  /** Whether the vector kernel proved faster than the scalar one, or the probe was cancelled. */
  enum ProbeResult {
    FASTER,
    SLOWER,
    CANCELLED
  }

  static ProbeResult probe(KernelSelector selector) {
    try (Arena arena = Arena.ofConfined()) {
      return new JitWarmUpProbe(selector, arena).run();
    }
  }

  /**
   * Loads all subclasses of a sealed class, by asking for them. C2 treats a class as final until a
   * subclass is loaded, and then discards the code that relied on it. Without this, the first
   * mapped file in the JVM would deoptimize every kernel.
   */
  private static void loadSubclasses(Class<?> type) {
    if (type.isSealed()) {
      for (Class<?> subclass : type.getPermittedSubclasses()) {
        loadSubclasses(subclass);
      }
    }
  }

  private ProbeResult run() {
    // Warm up the scalar kernel first: ranks are using it, and the Vector API is slow to load.
    for (int call = 0; call < SCALAR_CALLS; call++) {
      if (KernelWarmUp.shouldStop()) {
        return ProbeResult.CANCELLED;
      }
      time(selector.scalar, call / 4, call % 4 == 0 ? selector.scalar.step() : call % 4);
    }
    BulkKernel vector = selector.vector();
    int wins = 0;
    for (int round = 0; round < ROUNDS && wins < SCOPE_MIXES; round++) {
      if (KernelWarmUp.shouldStop()) {
        return ProbeResult.CANCELLED;
      }
      if (isCompiled(vector, round)) {
        wins = isFasterAfterAllLengths(vector, round) ? wins + 1 : 0;
      } else {
        wins = 0;
        LockSupport.parkNanos(round < EAGER_ROUNDS ? 0 : PAUSE_NANOS);
      }
    }
    return wins == SCOPE_MIXES ? ProbeResult.FASTER : ProbeResult.SLOWER;
  }

  private boolean isCompiled(BulkKernel vector, int round) {
    for (int call = 0; call < EMPTY_CALLS; call++) {
      time(vector, round, 0);
    }
    return time(vector, round, timedCount) < COMPILED_NANOS_PER_BYTE * TIMED_BYTES;
  }

  private boolean isFasterAfterAllLengths(BulkKernel vector, int round) {
    for (int vectors = 1; vectors <= MAX_VECTORS; vectors++) {
      time(vector, round + vectors, Math.min(vectors * vector.step(), timedCount));
    }
    return time(vector, round, timedCount) < time(selector.scalar, round, timedCount);
  }

  /** Times one call. {@code mix} selects the operands' scopes and alignment. */
  private long time(BulkKernel bulk, int mix, int count) {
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
