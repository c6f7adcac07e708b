package io.jccl.control;

import java.util.ArrayDeque;
import java.util.Queue;
import org.jspecify.annotations.Nullable;

/** Where a rank's parcels arrive, and wait in order until it has a receiver for them. */
final class Mailbox implements AutoCloseable {
  private record Delivery(int fromSeat, Parcel parcel) {}

  private final Queue<Delivery> waiting = new ArrayDeque<>();
  private Parcel.@Nullable Receiver receiver;

  synchronized void deliver(int fromSeat, Parcel parcel) {
    if (receiver == null) {
      waiting.add(new Delivery(fromSeat, parcel));
    } else {
      receiver.receive(fromSeat, parcel);
    }
  }

  synchronized void forwardTo(Parcel.Receiver receiver) {
    this.receiver = receiver;
    for (Delivery next; (next = waiting.poll()) != null; ) {
      receiver.receive(next.fromSeat, next.parcel);
    }
  }

  @Override
  public void close() {
    forwardTo((_, parcel) -> parcel.close());
  }
}
