package io.jccl.host;

import io.jccl.call.Call;
import io.jccl.call.Operation;
import io.jccl.control.Health;
import io.jccl.control.Neighbours;

/** The operations that carry out one rank's calls on host memory. */
public final class HostOperations implements AutoCloseable {
  /** Collectives have their own links, so that they never queue behind a pending transfer. */
  private static final int TRANSFER_LANE = 0;

  private static final int COLLECTIVE_LANE = 1;

  private final DirectCollective direct;
  private final UnevenAllToAll uneven;
  private final Transfers transfers;

  public HostOperations(Neighbours neighbours, Health health) {
    direct = new DirectCollective(neighbours, health);
    transfers = new Transfers(neighbours, health, TRANSFER_LANE);
    Transfers parts = new Transfers(neighbours, health, COLLECTIVE_LANE);
    uneven = new UnevenAllToAll(direct, parts, neighbours.rank(), neighbours.size());
  }

  /** The size of the workspace that each rank's board needs. */
  public static long workspaceBytes(int size) {
    return Posts.workspaceBytes(size);
  }

  /** The operation for a call. All collectives must take turns, whichever operation they have. */
  public Operation of(Call call) {
    return switch (call.kind) {
      case SEND -> transfers.to(call.peer);
      case RECV -> transfers.from(call.peer);
      case ALL_TO_ALL_UNEVEN -> uneven;
      default -> direct;
    };
  }

  @Override
  public void close() {
    direct.close();
  }
}
