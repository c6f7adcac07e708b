package io.jccl.reduce;

import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/**
 * Computes an average in two steps, around a sum that is made elsewhere: floats are scaled by
 * {@link #scalar} before the sum, and {@link #divide} is called after it.
 */
public final class Average implements AutoCloseable {
  private static final int TILE_BYTES = 16 << 10;

  private final int ranks;
  private final Reducer reducer = new Reducer(2, spec -> KernelSelector.of(dividing(spec)));
  private final Arena arena = Arena.ofShared();
  private final MemorySegment zeros = arena.allocate(TILE_BYTES, 64);

  public Average(int ranks) {
    this.ranks = ranks;
  }

  public double scalar() {
    return KernelSpec.averageScalar(ranks);
  }

  /** Turns sums into averages in place. */
  public void divide(DataType type, MemorySegment memory, long offset, long bytes) {
    ReduceOpKind op = type.isFloatingPoint() ? ReduceOpKind.PRE_MUL_SUM : ReduceOpKind.SUM;
    for (long done = 0; done < bytes; done += TILE_BYTES) {
      reducer.setInput(0, memory, offset + done, 1);
      reducer.setInput(1, zeros, 0, -0.0); // adding -0 changes nothing, not even a zero's sign
      reducer.reduce(
          type, op, memory, offset + done, Math.min(TILE_BYTES, bytes - done) / type.byteSize());
    }
  }

  private KernelSpec dividing(KernelSpec sum) {
    double divisor = sum.type().isFloatingPoint() ? ranks * scalar() : ranks;
    return new KernelSpec(sum.type(), sum.op(), 1, true, true, divisor, sum.arrays());
  }

  @Override
  public void close() {
    reducer.close();
    arena.close();
  }
}
