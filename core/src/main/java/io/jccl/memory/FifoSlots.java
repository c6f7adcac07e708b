package io.jccl.memory;

import io.jccl.DataType;
import io.jccl.os.RawMemory;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/**
 * The slots at one end of a FIFO between two machines, through which a GPU's proxy hands messages
 * to the network. Messages are numbered from 1, and use the slots in turn. Each has a header, which
 * the network does not interpret, and data at the start of its slot.
 *
 * <p>The proxy <i>offers</i> a message once it is ready to be sent or, at the receiver, once its
 * slot is free. Its slot and header then belong to the network, which <i>finishes</i> the messages
 * in order. Only the proxy thread uses this class.
 */
public final class FifoSlots {
  public static final int COUNT = 4;
  public static final int HEADER_BYTES = 64;

  /** All slots, in pinned host memory or {@linkplain HostBuffer#isGpuBacked on the GPU}. */
  public final HostBuffer memory;

  /** The size of each slot, which is the same at both ends. */
  public final int slotBytes;

  private final HostBuffer headers =
      HostBuffer.of(Arena.ofAuto().allocate(COUNT * HEADER_BYTES, HEADER_BYTES), DataType.INT8);
  private final int[] lengths = new int[COUNT];
  private long offered;
  private long finished;

  public FifoSlots(HostBuffer memory) {
    this.memory = memory;
    slotBytes = (int) (memory.bytes() / COUNT);
  }

  /** Returns the index of a message's slot. */
  public static int indexOf(long number) {
    return (int) (number % COUNT);
  }

  /** Returns the offset of a message's data in {@link #memory}. */
  public long offsetOf(long number) {
    return (long) indexOf(number) * slotBytes;
  }

  /** Returns the address of a message's header, in host memory. */
  public long header(long number) {
    return headers.start() + (long) indexOf(number) * HEADER_BYTES;
  }

  /** Copies a message's header to an address. */
  public void copyHeaderTo(long number, long target) {
    copyHeader(header(number), target);
  }

  /** Sets a message's header to the one at an address. */
  public void copyHeaderFrom(long number, long source) {
    copyHeader(source, header(number));
  }

  private static void copyHeader(long source, long target) {
    MemorySegment.copy(RawMemory.ALL_MEMORY, source, RawMemory.ALL_MEMORY, target, HEADER_BYTES);
  }

  /** Returns the length of the data of a message that has been offered for sending. */
  public int length(long number) {
    return lengths[indexOf(number)];
  }

  /** Offers the next message for sending. Its header and data must be in place. */
  public void offerToSend(int length) {
    lengths[indexOf(++offered)] = length;
  }

  /** Offers the slots of all messages up to this one for receiving. */
  public void offerToReceive(long number) {
    offered = number;
  }

  /** Returns the number of the last message that has been offered. */
  public long offered() {
    return offered;
  }

  /** Returns the number of the last message that has been finished. */
  public long finished() {
    return finished;
  }

  /**
   * Finishes the next message. At the sender, its slot may now be overwritten. At the receiver, its
   * header is in place, and its data are visible to the GPU.
   */
  public void finishNext() {
    finished++;
  }
}
