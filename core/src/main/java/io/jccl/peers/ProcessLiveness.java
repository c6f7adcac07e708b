package io.jccl.peers;

import io.jccl.memory.Region;
import io.jccl.os.RawMemory;
import io.jccl.os.RobustLock;

/**
 * The words after a rank's {@code SharedRankState}, by which other processes tell whether it has
 * died. Its sockets alone do not tell: forked children keep them open after a death, and a goodbye
 * may find no room in them. Only that rank and its kernel write here.
 */
record ProcessLiveness(long address) {
  static final int BYTES = 2 * RobustLock.BYTES;

  private static final int CLOSED = RobustLock.BYTES;

  static ProcessLiveness atEndOf(Region board) {
    return new ProcessLiveness(board.address() + board.memory().byteSize() - BYTES);
  }

  /** Held by the rank's {@link LocalControlThread}. */
  RobustLock lock() {
    return new RobustLock(address);
  }

  /** Comes before the rank hangs up. */
  void showClosed() {
    RawMemory.setRelease(address + CLOSED, 1);
  }

  boolean hasClosed() {
    return RawMemory.getAcquire(address + CLOSED) != 0;
  }
}
