package io.jccl.transport;

import static java.util.Objects.requireNonNull;

import io.jccl.net.ConnectionManager.ConnectionId;
import io.jccl.net.ConnectionManager.LinkOwner;
import io.jccl.peers.Peers;
import io.jccl.peers.RemotePeers;
import io.jccl.rdma.Adapters;
import io.jccl.trace.Log;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Creates the network links of either a rank's host calls or its proxy thread, and owns their
 * sockets and RDMA ports. The two factories of a rank share no state.
 */
final class LinkFactory implements AutoCloseable {
  final TcpSockets sockets;
  final Adapters adapters;
  private final RemotePeers remotePeers;

  LinkFactory(Peers peers, LinkOwner owner, Log log, @Nullable String gpuBusId) {
    remotePeers = requireNonNull(peers.remotePeers());
    sockets = new TcpSockets(remotePeers);
    Runnable wake = owner == LinkOwner.HOST ? peers.sharedState().wakeup()::signal : sockets::wake;
    try {
      adapters = new Adapters(peers, log, gpuBusId, wake);
    } catch (RuntimeException e) {
      sockets.close();
      throw e;
    }
    remotePeers.setRdmaNegotiator(owner, adapters::negotiate, adapters::halt);
  }

  /** Opens a link. {@code logTransport} gets the name of its transport once that is decided. */
  Link open(ConnectionId connectionId, ZeroCopyPolicy zeroCopy, Consumer<String> logTransport) {
    if (adapters.isEnabled()) {
      return new RdmaLink(adapters, sockets, remotePeers, connectionId, zeroCopy, logTransport);
    }
    logTransport.accept(TcpSockets.TRANSPORT_NAME);
    return sockets.open(connectionId, zeroCopy);
  }

  @Override
  public void close() {
    try (sockets) {
      adapters.close();
    }
  }
}
