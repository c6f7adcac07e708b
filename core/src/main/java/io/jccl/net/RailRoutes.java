package io.jccl.net;

import io.jccl.net.ConnectionManager.ConnectionId;
import io.jccl.trace.Log;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;

/**
 * Tracks the attempts to open data connections on a peer's rail. If a rail does not answer, its
 * connections take the route of the control connections. Only the connection manager's thread uses
 * this class.
 */
final class RailRoutes {
  /** Allows for a few lost packets: the three passes take six seconds at most. */
  static final Connector.RetryPolicy RETRIES = new Connector.RetryPolicy(2, 0, 0, false);

  private record Abandoned(InetAddress rail, String outcome) {}

  private final Map<ConnectionId, InetAddress> attempts = new HashMap<>();

  /** The connections that have failed on their rail, and are trying the other routes. */
  private final Map<ConnectionId, Abandoned> abandoned = new HashMap<>();

  private final Set<InetAddress> unreachable = new HashSet<>();

  /** Starts an attempt on a rail, and returns true, unless the rail cannot lead to the peer. */
  boolean start(ConnectionId connectionId, InetAddress rail) {
    if (unreachable.contains(rail) || InterfaceSelector.withAddress(rail).isPresent()) {
      return false;
    }
    attempts.put(connectionId, rail);
    return true;
  }

  /** Records that an attempt has failed, and returns whether it was one on a rail. */
  boolean abandon(ConnectionId connectionId, String outcome) {
    InetAddress rail = attempts.remove(connectionId);
    if (rail != null) {
      abandoned.put(connectionId, new Abandoned(rail, outcome));
    }
    return rail != null;
  }

  /**
   * Records that a connection has been made, and returns whether it is on a rail. Only now is a
   * rail known to be at fault, and not a peer that has gone.
   */
  boolean finish(ConnectionId connectionId, InetSocketAddress route) {
    Abandoned first = abandoned.remove(connectionId);
    if (first != null && unreachable.add(first.rail) && unreachable.size() == 1) {
      Log.warnUserOnce(
          ("rank %d cannot be reached on its rail, at %s, so data for it goes to %s. Repair that"
                  + " network, or leave its interface out of NCCL_SOCKET_IFNAME")
              .formatted(connectionId.peer(), first.outcome, route.getHostString()));
    }
    return attempts.remove(connectionId) != null;
  }
}
