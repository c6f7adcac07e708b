package io.jccl.schedule;

/**
 * Consecutive blocks of one of a rank's three areas. After a schedule's last block comes its first.
 *
 * <p>All areas number their blocks alike. Where a call's input or output is a single part, it is
 * the block with this rank's number, and the area has no other. In a call that is in place, input
 * and output blocks of the same number are the same memory.
 */
public record BlockRange(Area area, int first, int count) {
  /** Where a rank keeps blocks. */
  public enum Area {
    INPUT,
    OUTPUT,
    SCRATCH;

    BlockRange block(int number) {
      return new BlockRange(this, number, 1);
    }

    BlockRange blocks(int first, int count) {
      return new BlockRange(this, first, count);
    }
  }

  /** No data: a message of this only tells that its sender has come so far. */
  public static final BlockRange NOTHING = new BlockRange(Area.INPUT, 0, 0);
}
