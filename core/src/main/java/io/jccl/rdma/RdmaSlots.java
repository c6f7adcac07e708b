package io.jccl.rdma;

import io.jccl.memory.FifoSlots;
import io.jccl.os.RdmaDevice.Registration;
import org.jspecify.annotations.Nullable;

/**
 * One end of a FIFO whose messages go slot to slot, over the queue pairs of an {@link RdmaStream}.
 * The sender writes a message's data into the receiver's slot, and then its header, whose
 * completion at the receiver shows that both have arrived. The receiver returns a <i>credit</i>:
 * the number of the last message whose slot is free. Its first credit says where its slots are.
 */
public abstract sealed class RdmaSlots permits RdmaSlotSender, RdmaSlotReceiver {
  /** The size of the headers and the slots' address, in each area of a {@link QueuePairGroup}. */
  static final int AREA_BYTES = FifoSlots.COUNT * FifoSlots.HEADER_BYTES + ClearToSend.BYTES;

  private static final int HEADERS = ClearToSend.FIFO_BYTES;

  /** The offset in an area of the slots' address and key, laid out like a grant. */
  static final int TARGET = HEADERS + FifoSlots.COUNT * FifoSlots.HEADER_BYTES;

  /** Work requests with this id or a higher one are not the stream's. */
  static final int FIRST_ID = RdmaReceiver.CONTROL_WRITE_ID + 1;

  /** A credit travels modulo this mask plus one, which is far more than can be outstanding. */
  static final int CREDIT_MASK = 0xffff;

  final RdmaStream stream;
  final QueuePairGroup queuePairs;
  final FifoSlots slots;

  /** Null if the slots could not be registered. */
  final @Nullable Registration registration;

  RdmaSlots(
      RdmaStream stream,
      QueuePairGroup queuePairs,
      FifoSlots slots,
      @Nullable Registration registration) {
    this.stream = stream;
    this.queuePairs = queuePairs;
    this.slots = slots;
    this.registration = registration;
  }

  /** Returns the offset of a message's header in an area. */
  static int headerOffset(long number) {
    return HEADERS + FifoSlots.indexOf(number) * FifoSlots.HEADER_BYTES;
  }

  /** Whether the messages that the stream has not yet started can go slot to slot. */
  public abstract boolean canTakeOver();

  /** Advances the offered messages, and finishes those that it can. Returns whether any moved. */
  public abstract boolean poll();

  /** Records that one of this end's work requests has succeeded. */
  abstract void onCompletion(int id);

  /** Records a write of the other end. */
  abstract void onArrival(int immediate);
}
