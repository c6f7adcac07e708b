package io.jccl.peers;

import java.util.ArrayDeque;
import java.util.Queue;
import org.jspecify.annotations.Nullable;

/** Delivers a rank's local messages, and queues them in order until a receiver is set. */
final class LocalMessageQueue implements AutoCloseable {
  private record QueuedMessage(int fromLocalRank, LocalMessage message) {}

  private final Queue<QueuedMessage> waiting = new ArrayDeque<>();
  private LocalMessage.@Nullable LocalMessageReceiver receiver;

  synchronized void deliver(int fromLocalRank, LocalMessage message) {
    if (receiver == null) {
      waiting.add(new QueuedMessage(fromLocalRank, message));
    } else {
      receiver.receive(fromLocalRank, message);
    }
  }

  synchronized void setReceiver(LocalMessage.LocalMessageReceiver receiver) {
    this.receiver = receiver;
    for (QueuedMessage next; (next = waiting.poll()) != null; ) {
      receiver.receive(next.fromLocalRank, next.message);
    }
  }

  @Override
  public void close() {
    setReceiver((_, message) -> message.close());
  }
}
