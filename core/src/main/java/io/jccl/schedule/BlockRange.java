package io.jccl.schedule;

/**
 * A range of consecutive blocks in a rank's input, output or scratch area. A range wraps around
 * from the schedule's last block to its first.
 *
 * <p>All areas number their blocks alike. Where a call's input or output is a single part, that
 * part is the block with this rank's number, and the area has no other. In an in-place call, input
 * and output blocks with the same number are the same memory.
 */
public record BlockRange(BufferArea area, int first, int count) {
  /** The buffers in which a rank keeps blocks. */
  public enum BufferArea {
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

  /** The empty range. An empty message only says that its sender has reached this point. */
  public static final BlockRange EMPTY = new BlockRange(BufferArea.INPUT, 0, 0);
}
