package io.jccl.cuda.abi;

import static io.jccl.cuda.abi.Structs.FIFO_CONTROL_BLOCK;
import static io.jccl.cuda.abi.Structs.FIFO_HEADER;
import static io.jccl.cuda.abi.Structs.STREAM_WAIT_FLAG;

import io.jccl.os.RawMemory;
import io.jccl.program.Program;
import java.lang.invoke.VarHandle;

/**
 * The host's view of a {@code FifoControlBlock} of {@code fifo.cuh} in pinned memory. It holds the
 * message headers, release count and wait flags for the two FIFOs between a rank and one peer. Each
 * word of a header has the low half of the message's number in its top half.
 */
public final class FifoControlBlock {
  public static final int BYTES = FIFO_CONTROL_BLOCK.bytes();
  public static final int HEADER_BYTES = FIFO_HEADER.bytes();

  private static final int HEADERS = FIFO_CONTROL_BLOCK.offset("headers");
  private static final int LENGTH = FIFO_HEADER.offset("bytes");
  private static final int RELEASED = FIFO_CONTROL_BLOCK.offset("released");
  private static final int ARRIVAL = FIFO_CONTROL_BLOCK.offset("arrival");
  private static final int SLOT_FREE = FIFO_CONTROL_BLOCK.offset("slotFree");
  private static final int WANTED = STREAM_WAIT_FLAG.offset("wanted");
  private static final int SIGNALED = STREAM_WAIT_FLAG.offset("signaled");

  private final long address;

  public FifoControlBlock(long address) {
    this.address = address;
  }

  /** Whether the header at an address is whole, and belongs to the message with this number. */
  public static boolean isHeaderOf(long header, long number) {
    for (int at = 0; at < HEADER_BYTES; at += 8) {
      if ((int) (RawMemory.getAcquire(header + at) >>> 32) != (int) number) {
        return false;
      }
    }
    return true;
  }

  /** Returns the length of the data that belong to the header at an address. */
  public static long lengthIn(long header) {
    return (RawMemory.get(header + LENGTH) & 0xffffffffL)
        | RawMemory.get(header + LENGTH + 8) << 32;
  }

  private long header(long number) {
    return address + HEADERS + number % Program.SLOTS * HEADER_BYTES;
  }

  public boolean hasArrived(long number) {
    return isHeaderOf(header(number), number);
  }

  /** Copies the header of a message that has arrived. */
  public void copyHeader(long number, long target) {
    for (int at = 0; at < HEADER_BYTES; at += 8) {
      RawMemory.set(target + at, RawMemory.get(header(number) + at));
    }
  }

  /** Publishes the header of a message whose data are already in its slot. */
  public void deliver(long number, long header) {
    for (int at = 0; at < HEADER_BYTES; at += 8) {
      RawMemory.setRelease(header(number) + at, RawMemory.get(header + at));
    }
    signal(ARRIVAL, number);
  }

  public long released() {
    return RawMemory.getAcquire(address + RELEASED);
  }

  /** Tells the control block's owner that the slot of one of its messages is free again. */
  public void release(long number) {
    RawMemory.setRelease(address + RELEASED, number);
    signal(SLOT_FREE, number);
  }

  private void signal(int flagOffset, long number) {
    VarHandle.fullFence();
    if (RawMemory.get(address + flagOffset + WANTED) <= number) {
      RawMemory.setRelease(address + flagOffset + SIGNALED, 1);
    }
  }

  /**
   * Returns the address of the flag that is set when a message arrives or, for a sender, when a
   * slot becomes free.
   */
  public long waitFlag(boolean receives) {
    return address + (receives ? ARRIVAL : SLOT_FREE) + SIGNALED;
  }
}
