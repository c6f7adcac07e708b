package io.jccl.host;

import io.jccl.call.Call;
import io.jccl.call.Operation;
import io.jccl.control.Health;
import io.jccl.control.Neighbours;
import io.jccl.transport.MemoryLink;

/** The operations that carry out one rank's calls on host memory. */
public final class HostOperations implements AutoCloseable {
  /** Collectives have their own links, so that they never queue behind a pending transfer. */
  private static final int TRANSFER_LANE = 0;

  private static final int COLLECTIVE_LANE = 1;

  private final Neighbours neighbours;
  private final Health health;
  private final DirectCollective direct;
  private final UnevenAllToAll uneven;
  private final Transfer[] senders;
  private final Transfer[] receivers;

  public HostOperations(Neighbours neighbours, Health health) {
    this.neighbours = neighbours;
    this.health = health;
    direct = new DirectCollective(neighbours, health);
    senders = senders(TRANSFER_LANE);
    receivers = receivers(TRANSFER_LANE);
    uneven =
        new UnevenAllToAll(
            direct, neighbours.rank(), senders(COLLECTIVE_LANE), receivers(COLLECTIVE_LANE));
  }

  /** The size of the workspace that each rank's board needs. */
  public static long workspaceBytes(int size) {
    return Posts.workspaceBytes(size);
  }

  /** The operation for a call. All collectives must take turns, whichever operation they have. */
  public Operation of(Call call) {
    return switch (call.kind) {
      case SEND -> senders[call.peer];
      case RECV -> receivers[call.peer];
      case ALL_TO_ALL_UNEVEN -> uneven;
      default -> direct;
    };
  }

  private Transfer[] senders(int lane) {
    Transfer[] all = new Transfer[neighbours.size()];
    for (int peer = 0; peer < all.length; peer++) {
      MemoryLink link = new MemoryLink(neighbours, peer, lane);
      all[peer] = new Sender(neighbours, health, link, peer, 2 + 2 * peer + lane);
    }
    return all;
  }

  private Transfer[] receivers(int lane) {
    Transfer[] all = new Transfer[neighbours.size()];
    for (int peer = 0; peer < all.length; peer++) {
      all[peer] = new Receiver(neighbours, health, new MemoryLink(neighbours, peer, lane), peer);
    }
    return all;
  }

  @Override
  public void close() {
    direct.close();
  }
}
