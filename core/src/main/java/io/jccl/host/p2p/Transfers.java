package io.jccl.host.p2p;

import io.jccl.call.CallKind;
import io.jccl.host.HostContext;
import io.jccl.transport.Link;
import io.jccl.transport.Links;
import io.jccl.transport.ZeroCopyPolicy;
import org.jspecify.annotations.Nullable;

/** Holds a rank's transfer endpoints for one queue, and creates each on first use. */
public final class Transfers {
  private final HostContext context;
  private final int lane;
  private final @Nullable Transfer[] ends;

  public Transfers(HostContext context, int lane) {
    this.context = context;
    this.lane = lane;
    ends = new Transfer[2 * context.peers().size()];
  }

  public Transfer end(int peer, boolean sends) {
    int index = 2 * peer + (sends ? 0 : 1);
    Transfer end = ends[index];
    if (end == null) {
      end = make(peer, sends);
      ends[index] = end;
    }
    return end;
  }

  private Transfer make(int peer, boolean sends) {
    Links links = context.links();
    if (links != null && !context.peers().isLocalPeer(peer)) {
      CallKind kind =
          lane == Links.ALL_TO_ALL_TAG
              ? CallKind.ALL_TO_ALL_UNEVEN
              : sends ? CallKind.SEND : CallKind.RECV;
      Link link = links.oneWay(peer, lane, sends, new ZeroCopyPolicy(context.settings(), kind));
      return new LinkTransfer(context, peer, link, sends);
    }
    return sends ? new ShmSender(context, peer, lane) : new ShmReceiver(context, peer, lane);
  }
}
