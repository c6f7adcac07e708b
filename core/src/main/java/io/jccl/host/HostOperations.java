package io.jccl.host;

import io.jccl.call.Call;
import io.jccl.call.Operation;
import io.jccl.transport.Links;
import org.jspecify.annotations.Nullable;

/** The operations that carry out one rank's calls on host memory. */
public final class HostOperations implements AutoCloseable {
  private final DirectCollective direct;
  private final @Nullable SpanningCollectives spanning;
  private final UnevenAllToAll uneven;
  private final Transfers transfers;

  public HostOperations(Site site) {
    Links links = site.links();
    direct = new DirectCollective(site);
    spanning = links == null ? null : new SpanningCollectives(site, links, direct);
    transfers = new Transfers(site, Links.TRANSFERS);
    uneven =
        new UnevenAllToAll(
            spanning == null ? direct : spanning.barrier(),
            new Transfers(site, Links.PARTS),
            site.peers().rank(),
            site.peers().size());
  }

  /** The size of the workspace that each rank's board needs, among so many neighbours. */
  public static long workspaceBytes(int seats) {
    return Posts.workspaceBytes(seats);
  }

  /** The operation for a call. All collectives must take turns, whichever operation they have. */
  public Operation of(Call call) {
    return switch (call.kind) {
      case SEND -> transfers.end(call.peer, true);
      case RECV -> transfers.end(call.peer, false);
      case ALL_TO_ALL_UNEVEN -> uneven;
      default -> spanning == null ? direct : spanning.of(call);
    };
  }

  @Override
  public void close() {
    if (spanning != null) {
      spanning.close();
    }
    direct.close();
  }
}
