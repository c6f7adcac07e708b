package io.jccl.host;

import io.jccl.call.CallKind;
import io.jccl.transport.Link;
import io.jccl.transport.Links;
import io.jccl.transport.ZeroCopyPolicy;
import org.jspecify.annotations.Nullable;

/** A rank's ends of the transfers of one lane, made on first use. */
final class Transfers {
  private final Site site;
  private final int lane;
  private final @Nullable Transfer[] ends;

  Transfers(Site site, int lane) {
    this.site = site;
    this.lane = lane;
    ends = new Transfer[2 * site.peers().size()];
  }

  Transfer end(int peer, boolean sends) {
    int index = 2 * peer + (sends ? 0 : 1);
    Transfer end = ends[index];
    if (end == null) {
      end = make(peer, sends);
      ends[index] = end;
    }
    return end;
  }

  private Transfer make(int peer, boolean sends) {
    Links links = site.links();
    if (links != null && !site.peers().isNeighbour(peer)) {
      CallKind kind =
          lane == Links.PARTS ? CallKind.ALL_TO_ALL_UNEVEN : sends ? CallKind.SEND : CallKind.RECV;
      Link link = links.oneWay(peer, lane, sends, new ZeroCopyPolicy(site.settings(), kind));
      return new LinkTransfer(site, peer, link, sends);
    }
    return sends ? new Sender(site, peer, lane) : new Receiver(site, peer, lane);
  }
}
