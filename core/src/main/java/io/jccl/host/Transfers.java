package io.jccl.host;

import io.jccl.control.Health;
import io.jccl.control.Neighbours;
import io.jccl.transport.MemoryLink;
import org.jspecify.annotations.Nullable;

/** A rank's ends of the links of one lane, made on first use. */
final class Transfers {
  private final Neighbours neighbours;
  private final Health health;
  private final int lane;
  private final @Nullable Transfer[] senders;
  private final @Nullable Transfer[] receivers;

  Transfers(Neighbours neighbours, Health health, int lane) {
    this.neighbours = neighbours;
    this.health = health;
    this.lane = lane;
    senders = new Transfer[neighbours.size()];
    receivers = new Transfer[neighbours.size()];
  }

  Transfer to(int peer) {
    Transfer sender = senders[peer];
    if (sender == null) {
      MemoryLink link = new MemoryLink(neighbours, peer, lane);
      sender = new Sender(neighbours, health, link, peer, 2 + 2 * peer + lane);
      senders[peer] = sender;
    }
    return sender;
  }

  Transfer from(int peer) {
    Transfer receiver = receivers[peer];
    if (receiver == null) {
      receiver = new Receiver(neighbours, health, new MemoryLink(neighbours, peer, lane), peer);
      receivers[peer] = receiver;
    }
    return receiver;
  }
}
