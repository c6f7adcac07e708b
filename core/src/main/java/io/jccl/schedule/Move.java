package io.jccl.schedule;

/**
 * One send, receive, receive-and-reduce or local copy of a range of blocks.
 *
 * <p>The moves of a step progress concurrently, byte by byte. Those that use the same link in the
 * same direction run one after the other, in the order of the step, and each is one message.
 *
 * @param peer the other end; unused in a copy
 * @param from what is sent or copied, or what a reduction combines with the data that arrives
 * @param into where the data goes; unused in a send
 * @param follows the index of an earlier move of the step that has the same length, or {@link
 *     #NO_DEPENDENCY}. This move never overtakes that one, and neither starts nor ends before it.
 *     So a send can relay data that is still arriving, and a reduction can overwrite a buffer that
 *     is still being sent.
 */
public record Move(MoveKind kind, int peer, BlockRange from, BlockRange into, int follows) {
  /** What a move does with its blocks. */
  public enum MoveKind {
    SEND,
    RECEIVE,
    REDUCE,
    COPY
  }

  public static final int NO_DEPENDENCY = -1;

  public static Move send(BlockRange from, int peer) {
    return new Move(MoveKind.SEND, peer, from, BlockRange.EMPTY, NO_DEPENDENCY);
  }

  public static Move receive(int peer, BlockRange into) {
    return new Move(MoveKind.RECEIVE, peer, BlockRange.EMPTY, into, NO_DEPENDENCY);
  }

  public static Move reduce(int peer, BlockRange local, BlockRange into) {
    return new Move(MoveKind.REDUCE, peer, local, into, NO_DEPENDENCY);
  }

  public static Move copy(BlockRange from, BlockRange into) {
    return new Move(MoveKind.COPY, -1, from, into, NO_DEPENDENCY);
  }

  public Move following(int index) {
    return new Move(kind, peer, from, into, index);
  }

  /** Returns the range that determines the move's length. */
  public BlockRange range() {
    return kind == MoveKind.SEND ? from : into;
  }
}
