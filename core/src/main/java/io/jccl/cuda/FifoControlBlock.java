package io.jccl.cuda;

import io.jccl.os.RawMemory;
import io.jccl.program.Program;
import java.lang.invoke.VarHandle;

/** The host's view of a {@code FifoControlBlock} of {@code fifo.cuh} that lies in pinned memory. */
final class FifoControlBlock {
  static final int BYTES = 512;
  static final int HEADER_BYTES = 64;

  /** Where a header has the length of its data. */
  static final int LENGTH = 32;

  /** A word that kernels leave alone, for the test of peer access. */
  static final int SPARE = 384;

  private static final int RELEASED = 256;
  private static final int ARRIVAL = 272;
  private static final int ROOM = 288;
  private static final int RUNG = 8;

  private final long address;

  FifoControlBlock(long address) {
    this.address = address;
  }

  long header(long number) {
    return address + number % Program.SLOTS * HEADER_BYTES;
  }

  boolean hasArrived(long number) {
    return RawMemory.getAcquire(header(number)) >= number;
  }

  /** Tells the box's owner of a message whose data are in place. */
  void deliver(long number, long header) {
    for (int at = 8; at <= LENGTH; at += 8) {
      RawMemory.set(header(number) + at, RawMemory.get(header + at));
    }
    RawMemory.setRelease(header(number), number);
    ringAt(ARRIVAL, number);
  }

  long released() {
    return RawMemory.getAcquire(address + RELEASED);
  }

  /** Tells the box's owner that the slot of its message is free. */
  void release(long number) {
    RawMemory.setRelease(address + RELEASED, number);
    ringAt(ROOM, number);
  }

  private void ringAt(int bell, long number) {
    VarHandle.fullFence();
    if (RawMemory.get(address + bell) <= number) {
      RawMemory.setRelease(address + bell + RUNG, 1);
    }
  }

  /** The word that rises when a message has arrived, or else when there is room for one. */
  long bell(boolean receives) {
    return address + (receives ? ARRIVAL : ROOM) + RUNG;
  }
}
