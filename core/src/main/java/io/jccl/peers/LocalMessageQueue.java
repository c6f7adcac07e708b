package io.jccl.peers;

import java.util.ArrayDeque;
import java.util.Queue;
import org.jspecify.annotations.Nullable;

/** Delivers a rank's local messages, and queues them in order until a receiver is set. */
final class LocalMessageQueue implements AutoCloseable {
  private record Delivery(int fromSeat, LocalMessage message) {}

  private final Queue<Delivery> waiting = new ArrayDeque<>();
  private LocalMessage.@Nullable Receiver receiver;

  synchronized void deliver(int fromSeat, LocalMessage message) {
    if (receiver == null) {
      waiting.add(new Delivery(fromSeat, message));
    } else {
      receiver.receive(fromSeat, message);
    }
  }

  synchronized void forwardTo(LocalMessage.Receiver receiver) {
    this.receiver = receiver;
    for (Delivery next; (next = waiting.poll()) != null; ) {
      receiver.receive(next.fromSeat, next.message);
    }
  }

  @Override
  public void close() {
    forwardTo((_, message) -> message.close());
  }
}
