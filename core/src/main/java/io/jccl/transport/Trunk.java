package io.jccl.transport;

import static java.util.Objects.requireNonNull;

import io.jccl.control.Network;
import io.jccl.control.Peers;
import io.jccl.net.ConnectionManager.Line;
import io.jccl.net.ConnectionManager.Side;
import io.jccl.rdma.Adapters;
import io.jccl.trace.Log;
import java.util.function.Consumer;
import java.util.function.ToIntFunction;
import org.jspecify.annotations.Nullable;

/** The sockets and RDMA ports of one side of a rank. It shares no state with the other side's. */
final class Trunk implements AutoCloseable {
  final Sockets sockets;
  final Adapters adapters;
  private final Network network;

  /** {@code spread} is a number for each link, by which the links take the ports in turn. */
  Trunk(Peers peers, Side side, Log log, @Nullable String gpuBusId, ToIntFunction<Line> spread) {
    network = requireNonNull(peers.network());
    sockets = new Sockets(network);
    Runnable wake = side == Side.HOST ? peers.board().wakeup()::ring : sockets::wake;
    try {
      adapters = new Adapters(peers, log, gpuBusId, spread, wake);
    } catch (RuntimeException e) {
      sockets.close();
      throw e;
    }
    network.negotiateWith(side, adapters::negotiate, adapters::halt);
  }

  /** {@code logWay} is told how the link goes, once that is settled. */
  Link open(Line line, Protocol protocol, Consumer<String> logWay) {
    if (adapters.isOn()) {
      return new RdmaLink(adapters, sockets, network, line, protocol, logWay);
    }
    logWay.accept(Sockets.WAY);
    return sockets.open(line, protocol);
  }

  @Override
  public void close() {
    try (sockets) {
      adapters.close();
    }
  }
}
