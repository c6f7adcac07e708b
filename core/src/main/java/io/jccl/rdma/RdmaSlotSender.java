package io.jccl.rdma;

import static io.jccl.memory.FifoSlots.HEADER_BYTES;
import static java.util.Objects.requireNonNull;

import io.jccl.memory.FifoSlots;
import io.jccl.os.QueuePair;
import io.jccl.os.RdmaDevice.Registration;
import org.jspecify.annotations.Nullable;

/** The sending end of {@link RdmaSlots}. Messages use the queue pairs round-robin. */
final class RdmaSlotSender extends RdmaSlots {
  /** The id of every write of data. A header's id is {@link #FIRST_ID} plus its slot's index. */
  private static final int DATA_ID = FIRST_ID + FifoSlots.COUNT;

  private final boolean[] isAcknowledged = new boolean[FifoSlots.COUNT];
  private long credit;
  private long posted;

  RdmaSlotSender(
      RdmaStream stream,
      QueuePairGroup queuePairs,
      FifoSlots slots,
      @Nullable Registration registration) {
    super(stream, queuePairs, slots, registration);
  }

  @Override
  public boolean canTakeOver() {
    stream.poll();
    return registration != null && credit > 0;
  }

  @Override
  public boolean poll() {
    posted = Math.max(posted, slots.finished()); // The stream has sent the first messages.
    boolean moved = postCredited();
    stream.poll();
    moved |= postCredited();
    while (isAcknowledged[FifoSlots.indexOf(slots.finished() + 1)]) {
      slots.finishNext();
      isAcknowledged[FifoSlots.indexOf(slots.finished())] = false;
      moved = true;
    }
    return stream.reportIfStalled(moved);
  }

  private boolean postCredited() {
    long before = posted;
    while (posted < Math.min(slots.offered(), credit)) {
      post(++posted);
    }
    return posted != before;
  }

  private void post(long number) {
    QueuePair pair = queuePairs.pair((int) (number % queuePairs.connectedCount()));
    int length = slots.length(number);
    if (length > 0) {
      long target = queuePairs.receiveArea() + TARGET;
      long offset = slots.offsetOf(number);
      pair.addSge(slots.memory.start() + offset, length, requireNonNull(registration));
      pair.postWrite(DATA_ID, ClearToSend.address(target) + offset, ClearToSend.key(target));
    }
    long header = queuePairs.sendArea() + headerOffset(number);
    slots.copyHeaderTo(number, header);
    int index = FifoSlots.indexOf(number);
    pair.addSge(header, HEADER_BYTES, queuePairs.registration);
    pair.postWrite(
        FIRST_ID + index,
        queuePairs.peerReceiveArea() + headerOffset(number),
        queuePairs.peerKey(),
        ImmediateData.encode(length > 0 ? ImmediateData.SLOT : ImmediateData.EMPTY_SLOT, index, 0));
  }

  /** A queue pair completes its requests in order, so a header's completion covers its data. */
  @Override
  void onCompletion(int id) {
    if (id != DATA_ID) {
      isAcknowledged[id - FIRST_ID] = true;
    }
  }

  @Override
  void onArrival(int immediate) {
    credit += (ImmediateData.bytes(immediate) - credit) & CREDIT_MASK;
  }
}
