package io.jccl.schedule;

/**
 * Consecutive blocks of one of a rank's three areas. After a schedule's last block comes its first.
 *
 * <p>All areas number their blocks alike. Where a call's input or output is a single part, it is
 * the block with this rank's number, and the area has no other. In a call that is in place, input
 * and output blocks of the same number are the same memory.
 */
public record Chunk(Area area, int first, int count) {
  /** Where a rank keeps blocks. */
  public enum Area {
    INPUT,
    OUTPUT,
    SCRATCH;

    Chunk block(int number) {
      return new Chunk(this, number, 1);
    }

    Chunk blocks(int first, int count) {
      return new Chunk(this, first, count);
    }
  }

  /** No data: a message of this only tells that its sender has come so far. */
  public static final Chunk NOTHING = new Chunk(Area.INPUT, 0, 0);
}
