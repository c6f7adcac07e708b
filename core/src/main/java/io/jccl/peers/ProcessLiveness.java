package io.jccl.peers;

import io.jccl.memory.Region;
import io.jccl.os.RawMemory;
import io.jccl.os.RobustLock;

/**
 * The words after a rank's {@code SharedRankState} that tell other processes whether the rank has
 * died. Its sockets alone cannot tell: forked children keep them open after a death, and they may
 * have no room for a goodbye. Only that rank and the kernel write these words.
 */
record ProcessLiveness(long address) {
  static final int BYTES = 2 * RobustLock.BYTES;

  private static final int CLOSED = RobustLock.BYTES;

  static ProcessLiveness atEndOf(Region stateRegion) {
    return new ProcessLiveness(stateRegion.address() + stateRegion.memory().byteSize() - BYTES);
  }

  /** Returns the lock that the rank's {@link LocalControlThread} holds. */
  RobustLock lock() {
    return new RobustLock(address);
  }

  /** Marks the rank as closed. The rank calls this before it shuts its sockets down. */
  void markClosed() {
    RawMemory.setRelease(address + CLOSED, 1);
  }

  boolean hasClosed() {
    return RawMemory.getAcquire(address + CLOSED) != 0;
  }
}
