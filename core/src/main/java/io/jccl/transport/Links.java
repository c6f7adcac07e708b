package io.jccl.transport;

import io.jccl.net.ConnectionManager.Line;
import io.jccl.net.ConnectionManager.Side;
import io.jccl.peers.Peers;
import io.jccl.settings.LogSubsystem;
import io.jccl.trace.Log;
import java.util.HashMap;
import java.util.Map;

/**
 * Holds the host links of a rank whose communicator spans machines. Each link is created on first
 * use, with the transport that suits its peer.
 */
public final class Links implements AutoCloseable {
  /** The tag of {@code send} and {@code recv}. */
  public static final int TRANSFERS = 0;

  /** The tag of an uneven all-to-all's parts, which must not queue behind a pending transfer. */
  public static final int PARTS = 1;

  private static final int FIRST_CHANNEL = 2;

  private final Peers peers;
  private final Log log;
  private final LinkFactory factory;
  private final Map<Line, Link> links = new HashMap<>();

  public Links(Peers peers, Log log) {
    this.peers = peers;
    this.log = log;
    factory = new LinkFactory(peers, Side.HOST, log, null, this::spread);
    peers.sharedState().wakeup().echoTo(factory.sockets::wake);
  }

  /**
   * Spreads a rank's links over its RDMA ports. A call usually has two channels, and they connect
   * ranks with the same local rank, which therefore use the same rail.
   */
  private int spread(Line line) {
    int seat = peers.localPeers().seat();
    return line.lane() < FIRST_CHANNEL ? seat : 2 * seat + line.lane() - FIRST_CHANNEL;
  }

  public TcpSockets sockets() {
    return factory.sockets;
  }

  /**
   * Returns a channel's link, which both ends use in the same calls. With one socket for both
   * directions, data packets carry TCP's acknowledgements.
   */
  public Link ofChannel(int peer, int channel, ZeroCopyPolicy zeroCopy) {
    Line line = new Line(peer, FIRST_CHANNEL + channel, peers.rank() > peer);
    return links.computeIfAbsent(line, _ -> open(line, zeroCopy));
  }

  /**
   * Returns a one-way link. The sender opens it, so that a short send need not wait for the
   * receiver's call.
   */
  public Link oneWay(int peer, int lane, boolean sends, ZeroCopyPolicy zeroCopy) {
    return links.computeIfAbsent(new Line(peer, lane, sends), line -> open(line, zeroCopy));
  }

  private Link open(Line line, ZeroCopyPolicy zeroCopy) {
    if (peers.isNeighbour(line.peer())) {
      log.setUp(LogSubsystem.SHM, heading(line) + " via SHM/direct");
      return new ShmLink(peers.localPeers(), peers.layout().seatOf(line.peer()), line.lane());
    }
    return factory.open(line, zeroCopy, way -> logWay(line, way));
  }

  private void logWay(Line line, String way) {
    String role = receives(line) ? " [receive]" : " [send]";
    log.setUp(LogSubsystem.NET, heading(line) + role + " via NET/" + way);
  }

  private String heading(Line line) {
    return "Channel %02d/%d : %d[-1] -> %d[-1]"
        .formatted(
            Math.max(0, line.lane() - FIRST_CHANNEL),
            line.lane() < FIRST_CHANNEL ? 1 : 0,
            receives(line) ? line.peer() : peers.rank(),
            receives(line) ? peers.rank() : line.peer());
  }

  private static boolean receives(Line line) {
    return line.lane() < FIRST_CHANNEL && !line.dialed();
  }

  @Override
  public void close() {
    factory.close();
  }
}
