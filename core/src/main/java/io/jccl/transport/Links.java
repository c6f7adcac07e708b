package io.jccl.transport;

import static java.util.Objects.requireNonNull;

import io.jccl.control.Peers;
import io.jccl.net.Switchboard.Line;
import io.jccl.settings.Subsystem;
import io.jccl.trace.Log;
import java.util.HashMap;
import java.util.Map;

/**
 * The links of a rank that has a network, each made on first use by the way that suits its peer.
 */
public final class Links implements AutoCloseable {
  /** The lane of {@code send} and {@code recv}. */
  public static final int TRANSFERS = 0;

  /** The lane of an uneven all-to-all's parts, which must not queue behind a pending transfer. */
  public static final int PARTS = 1;

  private static final int FIRST_CHANNEL = 2;

  private final Peers peers;
  private final Log log;
  private final Sockets sockets;
  private final Map<Line, Link> links = new HashMap<>();

  public Links(Peers peers, Log log) {
    this.peers = peers;
    this.log = log;
    sockets = new Sockets(requireNonNull(peers.network()));
    peers.board().bell().echoTo(sockets::wake);
  }

  public Sockets sockets() {
    return sockets;
  }

  /**
   * A link that both ends use in the same calls. One socket lets data carry the acknowledgements.
   */
  public Link ofChannel(int peer, int channel, Protocol protocol) {
    Line line = new Line(peer, FIRST_CHANNEL + channel, peers.rank() > peer);
    return links.computeIfAbsent(line, _ -> open(line, protocol));
  }

  /** A link for one way, which the sender makes, so that a short send need not wait for a call. */
  public Link oneWay(int peer, int lane, boolean sends, Protocol protocol) {
    return links.computeIfAbsent(new Line(peer, lane, sends), line -> open(line, protocol));
  }

  private Link open(Line line, Protocol protocol) {
    boolean near = peers.isNeighbour(line.peer());
    boolean receives = line.lane() < FIRST_CHANNEL && !line.dialed();
    log.setUp(
        near ? Subsystem.SHM : Subsystem.NET,
        "Channel %02d/%d : %d[-1] -> %d[-1] %s"
            .formatted(
                Math.max(0, line.lane() - FIRST_CHANNEL),
                line.lane() < FIRST_CHANNEL ? 1 : 0,
                receives ? line.peer() : peers.rank(),
                receives ? peers.rank() : line.peer(),
                near
                    ? "via SHM/direct"
                    : (receives ? "[receive]" : "[send]") + " via NET/Socket/0"));

    return near
        ? new MemoryLink(peers.neighbours(), peers.layout().seatOf(line.peer()), line.lane())
        : sockets.open(line, protocol);
  }

  @Override
  public void close() {
    sockets.close();
  }
}
