package io.jccl.reduce;

import io.jccl.DataType;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/**
 * Computes an average in two steps, around a sum that is made elsewhere: floats are scaled by
 * {@link #scalar} before the sum, and {@link #divide} is called after it.
 */
public final class Average implements AutoCloseable {
  private static final int TILE_BYTES = 16 << 10;

  private final int ranks;
  private final Reducer reducer = new Reducer(2);
  private final Arena arena = Arena.ofShared();
  private final MemorySegment zeros = arena.allocate(TILE_BYTES, 64);

  public Average(int ranks) {
    this.ranks = ranks;
  }

  /**
   * Returns the factor by which an average of floats scales its inputs. It is a power of two, so
   * the scaling is exact, and small enough that the sum cannot overflow.
   */
  public static double scalar(int ranks) {
    return 1.0 / Long.highestOneBit(2L * ranks - 1);
  }

  /** Turns sums into averages in place. */
  public void divide(DataType type, MemorySegment memory, long offset, long bytes) {
    for (long done = 0; done < bytes; done += TILE_BYTES) {
      reducer.setInput(0, memory, offset + done, 1);
      reducer.setInput(1, zeros, 0, -0.0); // adding -0 changes nothing, not even a zero's sign
      long count = Math.min(TILE_BYTES, bytes - done) / type.byteSize();
      reducer.sumAndDivide(type, ranks, memory, offset + done, count);
    }
    reducer.clearInputs();
  }

  @Override
  public void close() {
    reducer.close();
    arena.close();
  }
}
