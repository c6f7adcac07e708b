package io.jccl.transport;

import static java.util.Objects.requireNonNull;

import io.jccl.net.ConnectionManager.Line;
import io.jccl.net.ConnectionManager.Side;
import io.jccl.peers.Peers;
import io.jccl.peers.RemotePeers;
import io.jccl.rdma.Adapters;
import io.jccl.trace.Log;
import java.util.function.Consumer;
import java.util.function.ToIntFunction;
import org.jspecify.annotations.Nullable;

/**
 * Creates the network links of either a rank's host calls or its proxy thread, and owns their
 * sockets and RDMA ports. The two factories of a rank share no state.
 */
final class LinkFactory implements AutoCloseable {
  final TcpSockets sockets;
  final Adapters adapters;
  private final RemotePeers remotePeers;

  /** {@code portIndexOf} gives each link a number, by which the ports are assigned round-robin. */
  LinkFactory(
      Peers peers, Side side, Log log, @Nullable String gpuBusId, ToIntFunction<Line> spread) {
    remotePeers = requireNonNull(peers.remotePeers());
    sockets = new TcpSockets(remotePeers);
    Runnable wake = side == Side.HOST ? peers.sharedState().wakeup()::ring : sockets::wake;
    try {
      adapters = new Adapters(peers, log, gpuBusId, spread, wake);
    } catch (RuntimeException e) {
      sockets.close();
      throw e;
    }
    remotePeers.negotiateWith(side, adapters::negotiate, adapters::halt);
  }

  /** Opens a link. {@code logTransport} gets the name of its transport once that is decided. */
  Link open(Line line, ZeroCopyPolicy zeroCopy, Consumer<String> logWay) {
    if (adapters.isOn()) {
      return new RdmaLink(adapters, sockets, remotePeers, line, zeroCopy, logWay);
    }
    logWay.accept(TcpSockets.WAY);
    return sockets.open(line, zeroCopy);
  }

  @Override
  public void close() {
    try (sockets) {
      adapters.close();
    }
  }
}
