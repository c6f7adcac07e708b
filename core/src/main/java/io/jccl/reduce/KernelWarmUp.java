package io.jccl.reduce;

import io.jccl.wait.WarmUp;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.concurrent.locks.LockSupport;

/**
 * Runs a vector kernel until the JIT has compiled it, which can only be told from its speed, and
 * then adopts it.
 *
 * <p>C2 leaves out each path that it has not seen taken, and falls back to the interpreter if one
 * is taken later. So the vector kernel must beat the array kernel through every mix of confined and
 * other scopes, each at every length from one step to more than any unrolled loop holds.
 */
final class KernelWarmUp extends WarmUp {
  /**
   * The threshold for a compiled kernel. Compiled by C2, the slowest kernel takes 1 ns per byte,
   * and an uncompiled one takes many times that.
   */
  private static final int COMPILED_NANOS_PER_BYTE = 3;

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
  private static final int MAX_STEPS = 36;
  private static final int TIMED_BYTES = 2048;
  private static final int SCOPE_MIXES = 8;

  private final VectorKernel kernel;

  KernelWarmUp(VectorKernel kernel) {
    this.kernel = kernel;
  }

  /** Kernels take turns, so that their warm-ups together use one core. */
  @Override
  protected void run() {
    synchronized (KernelWarmUp.class) {
      try (Arena arena = Arena.ofConfined()) {
        loadSubclasses(MemorySegment.class);
        loadSubclasses(MemorySegment.Scope.class);
        if (new Trial(arena).provesFaster()) {
          kernel.adopt();
        } else if (isStopRequested()) {
          kernel.allowRetry();
        } else {
          kernel.postponeRetry();
        }
      }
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

  /** The operands and the timed calls. The warm-up's thread creates this, so that no call does. */
  private final class Trial {
    private final KernelSpec spec;
    private final int timedCount;
    private final ReduceInput a = new ReduceInput();
    private final ReduceInput b = new ReduceInput();
    private final MemorySegment unconfined = Arena.ofAuto().allocate(2 * TIMED_BYTES);
    private final MemorySegment confined;
    private final MemorySegment array;
    private final Scratch scratch = new Scratch();
    private final ArrayKernel arrayKernel;

    Trial(Arena arena) {
      confined = arena.allocate(2 * TIMED_BYTES);
      spec = kernel.spec;
      timedCount = TIMED_BYTES / spec.type().byteSize();
      array = KernelSpec.newArray(spec.type(), 2 * timedCount);
      arrayKernel = ArrayKernel.of(spec.type(), false);
    }

    boolean provesFaster() {
      if (Vectors.BYTES > VectorKernel.STEP_BYTES) {
        return false;
      }
      int wins = 0;
      for (int round = 0; round < ROUNDS && wins < SCOPE_MIXES && !isStopRequested(); round++) {
        if (isCompiled(round)) {
          wins = isFasterAfterAllLengths(round) ? wins + 1 : 0;
        } else {
          wins = 0;
          LockSupport.parkNanos(round < EAGER_ROUNDS ? 0 : PAUSE_NANOS);
        }
      }
      return wins == SCOPE_MIXES;
    }

    private boolean isCompiled(int round) {
      for (int call = 0; call < EMPTY_CALLS; call++) {
        time(round, 0);
      }
      return time(round, timedCount) < COMPILED_NANOS_PER_BYTE * TIMED_BYTES;
    }

    private boolean isFasterAfterAllLengths(int round) {
      int stepCount = VectorKernel.STEP_BYTES / spec.type().byteSize();
      for (int steps = 1; steps <= MAX_STEPS; steps++) {
        time(round + steps, Math.min(steps * stepCount, timedCount));
      }
      return time(round, timedCount) < timeArrayKernel();
    }

    /** Times one call. {@code mix} selects the operands' scopes and alignment. */
    private long time(int mix, int count) {
      long offset = mix % 64;
      a.set(memory(KernelSpec.A, mix), offset, 1);
      b.set(memory(KernelSpec.B, mix), offset, 1);
      long start = System.nanoTime();
      kernel.run(a, b, memory(KernelSpec.OUT, mix), offset, scratch, count);
      return System.nanoTime() - start;
    }

    private long timeArrayKernel() {
      ReduceInput[] inputs = new ReduceInput[1 + spec.inputsPerPass()];
      Arrays.fill(inputs, b);
      long start = System.nanoTime();
      arrayKernel.reduce(spec.op(), spec.divisor(), inputs, unconfined, 0, 0, timedCount);
      return System.nanoTime() - start;
    }

    private MemorySegment memory(int operand, int mix) {
      if (spec.isArray(operand)) {
        return array;
      }
      return (mix & operand) == 0 ? unconfined : confined;
    }
  }
}
