package io.jccl.transport;

import static io.jccl.net.ConnectionManager.FIRST_CHANNEL_TAG;

import io.jccl.net.ConnectionManager.ConnectionId;
import io.jccl.net.ConnectionManager.LinkOwner;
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
  public static final int TRANSFER_TAG = 0;

  /** The tag of an uneven all-to-all's parts, which must not queue behind a pending transfer. */
  public static final int ALL_TO_ALL_TAG = 1;

  private final Peers peers;
  private final Log log;
  private final LinkFactory factory;
  private final Map<ConnectionId, Link> links = new HashMap<>();

  /** {@code enterGpuContext} makes the rank's GPU, if it has one, current on a thread. */
  public Links(Peers peers, Log log, Runnable enterGpuContext) {
    this.peers = peers;
    this.log = log;
    factory = new LinkFactory(peers, LinkOwner.HOST, log, null, enterGpuContext);
    peers.sharedState().wakeup().setCallback(factory.sockets::wake);
  }

  /**
   * Returns the name of the transport that this rank's links prefer, as {@code NCCL_NET} has it.
   */
  public String networkName() {
    return factory.networkName();
  }

  public TcpSockets sockets() {
    return factory.sockets;
  }

  /**
   * Returns a channel's link, which both ends use in the same calls. With one socket for both
   * directions, data packets carry TCP's acknowledgements.
   */
  public Link ofChannel(int peer, int channel, ZeroCopyPolicy zeroCopy) {
    ConnectionId connectionId =
        new ConnectionId(peer, FIRST_CHANNEL_TAG + channel, peers.rank() > peer);
    return links.computeIfAbsent(connectionId, _ -> open(connectionId, zeroCopy));
  }

  /**
   * Returns a one-way link. The sender opens it, so that a short send need not wait for the
   * receiver's call.
   */
  public Link oneWay(int peer, int tag, boolean sends, ZeroCopyPolicy zeroCopy) {
    return links.computeIfAbsent(
        new ConnectionId(peer, tag, sends), connectionId -> open(connectionId, zeroCopy));
  }

  private Link open(ConnectionId connectionId, ZeroCopyPolicy zeroCopy) {
    if (peers.isLocalPeer(connectionId.peer())) {
      log.initInfo(LogSubsystem.SHM, logPrefix(connectionId) + " via SHM/direct");
      return new ShmLink(
          peers.localPeers(), peers.layout().localRankOf(connectionId.peer()), connectionId.tag());
    }
    return factory.open(connectionId, zeroCopy, transport -> logTransport(connectionId, transport));
  }

  private void logTransport(ConnectionId connectionId, String transport) {
    String role = receives(connectionId) ? " [receive]" : " [send]";
    log.initInfo(LogSubsystem.NET, logPrefix(connectionId) + role + " via NET/" + transport);
  }

  private String logPrefix(ConnectionId connectionId) {
    return "Channel %02d/%d : %d[-1] -> %d[-1]"
        .formatted(
            connectionId.hostChannel(),
            connectionId.tag() < FIRST_CHANNEL_TAG ? 1 : 0,
            receives(connectionId) ? connectionId.peer() : peers.rank(),
            receives(connectionId) ? peers.rank() : connectionId.peer());
  }

  private static boolean receives(ConnectionId connectionId) {
    return connectionId.tag() < FIRST_CHANNEL_TAG && !connectionId.isOutgoing();
  }

  @Override
  public void close() {
    factory.close();
  }
}
