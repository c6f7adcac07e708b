package io.jccl.rdma;

import io.jccl.memory.FifoSlots;
import io.jccl.os.QueuePair;
import io.jccl.os.RdmaDevice.Registration;
import org.jspecify.annotations.Nullable;

/**
 * The receiving end of {@link RdmaSlots}. For slots on a GPU it posts a flush when data arrive, and
 * finishes their message in a later poll, once the flush is complete.
 */
final class RdmaSlotReceiver extends RdmaSlots {
  /** While this many credits are unacknowledged, later ones wait and are then sent as one. */
  private static final int MAX_CREDIT_WRITES = 2 * FifoSlots.COUNT;

  private final LoopbackQueuePair loopback;

  /** For each slot, the kind of the header that has arrived and is not yet accepted, or 0. */
  private final int[] arrivals = new int[FifoSlots.COUNT];

  /** For each slot, the loopback request that must complete before its message is finished. */
  private final long[] flushes = new long[FifoSlots.COUNT];

  /** The number of the last message that has arrived and, if it needs one, got its flush. */
  private long accepted;

  private long credit;
  private int creditWrites;

  RdmaSlotReceiver(
      RdmaStream stream,
      QueuePairGroup queuePairs,
      FifoSlots slots,
      @Nullable Registration registration) {
    super(stream, queuePairs, slots, registration);
    loopback = queuePairs.adapter.loopback;
  }

  @Override
  public boolean canTakeOver() {
    stream.poll();
    returnCredit();
    return arrivals[FifoSlots.indexOf(slots.finished() + 1)] != 0;
  }

  @Override
  public boolean poll() {
    accepted = Math.max(accepted, slots.finished()); // The stream has brought the first messages.
    stream.poll();
    returnCredit();
    boolean moved = false;
    while (acceptNext()) {
      moved = true;
    }
    for (long number = slots.finished() + 1;
        number <= accepted && loopback.isComplete(flushes[FifoSlots.indexOf(number)]);
        number++) {
      slots.copyHeaderFrom(number, queuePairs.receiveArea() + headerOffset(number));
      slots.finishNext();
      moved = true;
    }
    // A message that waits for its flush has arrived, whatever has become of the link.
    return accepted > slots.finished() ? moved : stream.reportIfStalled(moved);
  }

  private boolean acceptNext() {
    int index = FifoSlots.indexOf(accepted + 1);
    if (arrivals[index] == 0) {
      return false;
    }
    flushes[index] = LoopbackQueuePair.NO_REQUEST;
    if (arrivals[index] == ImmediateData.SLOT && registration != null && registration.isOnGpu()) {
      if (!loopback.hasRoom()) {
        return false;
      }
      long data = slots.memory.start() + slots.offsetOf(accepted + 1);
      flushes[index] = loopback.postFlush(data, registration);
    }
    arrivals[index] = 0;
    accepted++;
    return true;
  }

  /** Credits use the first queue pair, which keeps them in order. */
  private void returnCredit() {
    if (registration == null || credit == slots.offered() || creditWrites == MAX_CREDIT_WRITES) {
      return;
    }
    QueuePair pair = queuePairs.pair(0);
    if (credit == 0) {
      long target = queuePairs.sendArea() + TARGET;
      ClearToSend.write(target, slots.memory.start(), registration.remoteKey(), 0);
      pair.addSge(target, ClearToSend.BYTES, queuePairs.registration);
    }
    credit = slots.offered();
    creditWrites++;
    pair.postWrite(
        FIRST_ID,
        queuePairs.peerReceiveArea() + TARGET,
        queuePairs.peerKey(),
        ImmediateData.encode(ImmediateData.SLOT_CREDIT, (int) credit & CREDIT_MASK, 0));
  }

  @Override
  void onCompletion(int id) {
    creditWrites--;
  }

  @Override
  void onArrival(int immediate) {
    arrivals[FifoSlots.indexOf(ImmediateData.bytes(immediate))] = ImmediateData.kind(immediate);
  }
}
