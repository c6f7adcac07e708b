package io.jccl.host.p2p;

import io.jccl.call.CallKind;
import io.jccl.host.HostContext;
import io.jccl.transport.Link;
import io.jccl.transport.Links;
import io.jccl.transport.ZeroCopyPolicy;
import org.jspecify.annotations.Nullable;

/** Holds a rank's transfer endpoints for one tag, and creates each on first use. */
public final class Transfers {
  private final HostContext context;
  private final int tag;
  private final @Nullable Transfer[] endpoints;

  public Transfers(HostContext context, int tag) {
    this.context = context;
    this.tag = tag;
    endpoints = new Transfer[2 * context.peers().size()];
  }

  public Transfer endpoint(int peer, boolean sends) {
    int index = 2 * peer + (sends ? 0 : 1);
    Transfer endpoint = endpoints[index];
    if (endpoint == null) {
      endpoint = create(peer, sends);
      endpoints[index] = endpoint;
    }
    return endpoint;
  }

  private Transfer create(int peer, boolean sends) {
    Links links = context.links();
    if (links != null && !context.peers().isLocalPeer(peer)) {
      CallKind kind =
          tag == Links.ALL_TO_ALL_TAG
              ? CallKind.ALL_TO_ALL_UNEVEN
              : sends ? CallKind.SEND : CallKind.RECV;
      Link link = links.oneWay(peer, tag, sends, new ZeroCopyPolicy(context.settings(), kind));
      return new LinkTransfer(context, peer, link, sends);
    }
    return sends ? new ShmSender(context, peer, tag) : new ShmReceiver(context, peer, tag);
  }
}
