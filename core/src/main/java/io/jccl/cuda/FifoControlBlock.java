package io.jccl.cuda;

import io.jccl.os.RawMemory;
import io.jccl.program.Program;
import java.lang.invoke.VarHandle;

/**
 * The host's view of a {@code FifoControlBlock} of {@code fifo.cuh} in pinned memory. It holds the
 * message headers, release count and wait flags for the two FIFOs between a rank and one peer.
 */
final class FifoControlBlock {
  static final int BYTES = 512;
  static final int HEADER_BYTES = 64;

  /** The offset of the data's length in a header. */
  static final int LENGTH = 32;

  /** The offset of a word that the FIFO does not use, which {@link PeerAccessProbe} writes. */
  static final int PROBE_WORD = 384;

  private static final int RELEASED = 256;
  private static final int ARRIVAL = 272;
  private static final int SLOT_FREE = 288;
  private static final int SIGNALED = 8;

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

  /** Publishes the header of a message whose data are already in its slot. */
  void deliver(long number, long header) {
    for (int at = 8; at <= LENGTH; at += 8) {
      RawMemory.set(header(number) + at, RawMemory.get(header + at));
    }
    RawMemory.setRelease(header(number), number);
    signal(ARRIVAL, number);
  }

  long released() {
    return RawMemory.getAcquire(address + RELEASED);
  }

  /** Tells the control block's owner that the slot of one of its messages is free again. */
  void release(long number) {
    RawMemory.setRelease(address + RELEASED, number);
    signal(SLOT_FREE, number);
  }

  private void signal(int flagOffset, long number) {
    VarHandle.fullFence();
    if (RawMemory.get(address + flagOffset) <= number) {
      RawMemory.setRelease(address + flagOffset + SIGNALED, 1);
    }
  }

  /**
   * Returns the address of the flag that is set when a message arrives or, for a sender, when a
   * slot becomes free.
   */
  long waitFlag(boolean receives) {
    return address + (receives ? ARRIVAL : SLOT_FREE) + SIGNALED;
  }
}
