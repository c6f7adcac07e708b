package io.jccl.net;

import static java.util.stream.Collectors.joining;

import io.jccl.JcclException;
import io.jccl.settings.Settings;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiConsumer;
import org.jspecify.annotations.Nullable;

/**
 * Opens and accepts a rank's TCP connections to other ranks, on a thread of its own. Control and
 * monitor connections go to the {@link ConnectionListener}. Data connections wait here until a link
 * takes them. A <i>tag</i> distinguishes the connections between the same two ranks.
 */
public final class ConnectionManager implements AutoCloseable {
  /** The tag of control connections. */
  public static final int CONTROL = -1;

  /** The tag of monitor connections, on which only the accepting rank writes. */
  public static final int MONITOR = -2;

  /** The tag of the first channel of host collectives. Lower tags are for one-way host links. */
  public static final int FIRST_CHANNEL_TAG = 2;

  /**
   * The offset from a link's tag to the tag of the connection on which two ranks set up that link
   * over RDMA.
   */
  private static final int RDMA_TAG_OFFSET = 1 << 20;

  /**
   * The offset from the tag of a two-way link on a rail to the tag of its idle companion. TCP's
   * keep-alive stops while data is unacknowledged, which on such a link it may be at both ends, so
   * only the companion notices promptly that the rail is cut.
   */
  private static final int IDLE_TAG_OFFSET = 2 << 20;

  private static final long CONNECT_TICK_MILLIS = 20;

  /** Receives the connection manager's events, on the manager's thread. */
  public interface ConnectionListener {
    /** Called when a control or monitor connection is ready. */
    void onControlConnection(ConnectionId connectionId, Connection connection, Selector selector);

    /** Called when a data connection is ready. */
    void onDataConnection();

    /**
     * Called repeatedly while a connection attempt continues, after {@code nanos} with no answer.
     */
    void onUnanswered(ConnectionId connectionId, long nanos);

    /** Called when a connection attempt is abandoned. {@code refused} is true if nobody listens. */
    void onUnreachable(ConnectionId connectionId, String description, boolean refused);

    /** Called when a rail to a peer has fallen silent. {@code local} is this rank's end of it. */
    void onSilentRail(int peer, InetAddress local, IOException cause);

    /** Called when no descriptor is free for a connection, which is made once one is. */
    void onDescriptorShortage(JcclException shortage);

    void onFatalError(Throwable cause);
  }

  /** Identifies a connection between this rank and a peer. This rank opens it if it is outgoing. */
  public record ConnectionId(int peer, int tag, boolean isOutgoing) {
    public boolean carriesData() {
      return tag != CONTROL && tag != MONITOR;
    }

    /** Returns the channel of host collectives that this link serves, or 0 for any other link. */
    public int hostChannel() {
      return isTwoWay() ? tag - FIRST_CHANNEL_TAG : 0;
    }

    boolean isTwoWay() {
      return owner() == LinkOwner.HOST && tag >= FIRST_CHANNEL_TAG;
    }

    public LinkOwner owner() {
      return tag < LinkOwner.PROXY.firstTag ? LinkOwner.HOST : LinkOwner.PROXY;
    }
  }

  /** The user of a link: calls on host memory, or the GPU's proxy thread. Each has its own tags. */
  public enum LinkOwner {
    HOST(0),
    PROXY(1 << 16);

    public final int firstTag;

    LinkOwner(int firstTag) {
      this.firstTag = firstTag;
    }
  }

  private final BootstrapHandle handle;
  private final int rank;
  private final int size;
  private final Connector.RetryPolicy retries;
  private final AuthenticatingListener listener;
  private final Map<ConnectionId, SocketChannel> ready = new ConcurrentHashMap<>();
  private final Map<ConnectionId, Connector> connectors = new ConcurrentHashMap<>();
  private final Map<Integer, InetSocketAddress> knownGoodRoutes = new ConcurrentHashMap<>();
  private final RailRoutes railRoutes = new RailRoutes();
  private final Map<ConnectionId, Connection> pendingRdmaSockets =
      new HashMap<>(); // guarded by this
  private final Map<LinkOwner, BiConsumer<ConnectionId, Connection>> negotiators =
      new EnumMap<>(LinkOwner.class);
  private List<ListenAddress> listenAddresses = List.of();
  private @Nullable SelectorLoop loop;

  public ConnectionManager(BootstrapHandle handle, int rank, int size, Settings settings) {
    this.handle = handle;
    this.rank = rank;
    this.size = size;
    retries =
        new Connector.RetryPolicy(
            settings.get(Settings.SOCKET_RETRY_CNT),
            settings.get(Settings.SOCKET_RETRY_SLEEP_MSEC),
            Long.MAX_VALUE,
            false);
    listener = AuthenticatingListener.open(settings);
  }

  /**
   * Returns where other ranks should connect. {@code knownGood} is an address that is known to
   * reach other machines.
   */
  public ListenAddress listenAddress(@Nullable InetAddress knownGood) {
    return listener.listenAddress(knownGood);
  }

  /** Starts to accept and open connections, once the addresses of all ranks are known. */
  public void start(List<ListenAddress> listenAddresses, ConnectionListener connectionListener) {
    this.listenAddresses = listenAddresses;
    SelectorLoop newLoop =
        new SelectorLoop("jccl-network-" + rank, new LoopHandler(connectionListener));
    loop = newLoop;
    String name = handle.listenerName(rank);
    listener.register(
        newLoop.selector,
        requested -> requested.equals(name) ? handle.secret() : null,
        new Hello(name, rank, size, 0),
        (hello, connection) -> {
          if (hello.rank() >= 0 && hello.rank() < size) {
            deliver(
                new ConnectionId(hello.rank(), hello.tag(), false),
                connection,
                connectionListener,
                newLoop);
          } else {
            connection.close();
          }
        });
    newLoop.start();
  }

  /** Starts to connect to a peer. Any thread may call this. */
  public void connect(int peer, int tag) {
    connect(new ConnectionId(peer, tag, true), null);
  }

  /**
   * Starts to connect to a peer, at the address {@code rail} if one is given and answers. Any
   * thread may call this.
   */
  public void connect(ConnectionId connectionId, @Nullable InetAddress rail) {
    SelectorLoop running = loop;
    if (running != null) {
      running.execute(
          () -> connectors.computeIfAbsent(connectionId, _ -> firstConnector(connectionId, rail)));
    }
  }

  /** Starts to open the connection on which the two ranks set up a link over RDMA. */
  public void connectForRdma(ConnectionId connectionId) {
    connect(connectionId.peer, RDMA_TAG_OFFSET + connectionId.tag);
  }

  /**
   * Sets the handler for an owner's RDMA set-up connections, both incoming and outgoing. It also
   * gets those that have already arrived.
   */
  public synchronized void setRdmaNegotiator(
      LinkOwner owner, BiConsumer<ConnectionId, Connection> negotiator) {
    negotiators.put(owner, negotiator);
    for (ConnectionId connectionId : List.copyOf(pendingRdmaSockets.keySet())) {
      if (connectionId.owner() == owner) {
        negotiator.accept(connectionId, pendingRdmaSockets.remove(connectionId));
      }
    }
  }

  private synchronized void passToNegotiator(ConnectionId connectionId, Connection connection) {
    var _ = connection.detach();
    BiConsumer<ConnectionId, Connection> negotiator = negotiators.get(connectionId.owner());
    if (negotiator != null) {
      negotiator.accept(connectionId, connection);
    } else if (pendingRdmaSockets.putIfAbsent(connectionId, connection) != null) {
      connection.close();
    }
  }

  /** Returns whether {@link #take} would return a connection. */
  public boolean has(ConnectionId connectionId) {
    return ready.containsKey(connectionId);
  }

  /** Returns a data connection, which the caller then owns, or null if it is not connected yet. */
  public @Nullable SocketChannel take(ConnectionId connectionId) {
    return ready.remove(connectionId);
  }

  /**
   * Describes the connection attempts in progress, in sentences to append to a message.
   *
   * @param withMonitors whether to include monitor connections, for which only init waits
   */
  public String describePendingAttempts(boolean withMonitors) {
    return connectors.entrySet().stream()
        .filter(each -> withMonitors || each.getKey().tag != MONITOR)
        .map(
            each ->
                ". Rank %d has not reached rank %d at %s"
                    .formatted(rank, each.getKey().peer, each.getValue().describeAttempts()))
        .distinct()
        .limit(3)
        .collect(joining());
  }

  /**
   * Returns whether this machine hears neither a peer's machine nor any other that it tries. This
   * blocks until the first answer, or for two seconds.
   */
  public boolean isCutOff(int peer) {
    InetSocketAddress failedRoute = routesTo(peer).getFirst();
    List<InetSocketAddress> routes =
        NetworkProbe.targets(listenAddresses, rank, peer).stream()
            .map(target -> NetworkProbe.closestRoute(routesTo(target), failedRoute))
            .toList();
    return !routes.isEmpty() && NetworkProbe.areAllSilent(routes);
  }

  private List<InetSocketAddress> routesTo(int peer) {
    InetSocketAddress knownGood = knownGoodRoutes.get(peer);
    return knownGood != null ? List.of(knownGood) : listenAddresses.get(peer).routes();
  }

  private Connector firstConnector(ConnectionId connectionId, @Nullable InetAddress rail) {
    if (rail == null || !railRoutes.start(connectionId, rail)) {
      return newConnector(connectionId, routesTo(connectionId.peer), retries);
    }
    int port = listenAddresses.get(connectionId.peer).port();
    return newConnector(
        connectionId, List.of(new InetSocketAddress(rail, port)), RailRoutes.RETRIES);
  }

  private Connector newConnector(
      ConnectionId connectionId, List<InetSocketAddress> routes, Connector.RetryPolicy policy) {
    return new Connector(
        routes,
        handle.secret(),
        new Hello(handle.listenerName(connectionId.peer), rank, size, connectionId.tag),
        policy,
        loop == null ? null : loop.selector);
  }

  private void deliver(
      ConnectionId connectionId,
      Connection connection,
      ConnectionListener connectionListener,
      SelectorLoop running) {
    if (!connectionId.carriesData()) {
      connectionListener.onControlConnection(connectionId, connection, running.selector);
    } else if (connectionId.tag >= IDLE_TAG_OFFSET) {
      watchIdle(connectionId.peer, connection, connectionListener, running.selector);
    } else if (connectionId.tag >= RDMA_TAG_OFFSET) {
      passToNegotiator(
          new ConnectionId(
              connectionId.peer, connectionId.tag - RDMA_TAG_OFFSET, connectionId.isOutgoing),
          connection);
    } else if (ready.putIfAbsent(connectionId, connection.detach()) == null) {
      connectionListener.onDataConnection();
    } else {
      connection.close();
    }
  }

  private static void watchIdle(
      int peer, Connection idle, ConnectionListener connectionListener, Selector selector) {
    InetAddress local = idle.localAddress();
    Runnable onEnd =
        () -> {
          try {
            var _ = idle.next();
          } catch (IOException e) {
            idle.close();
            if (idle.hasTimedOut(e)) {
              connectionListener.onSilentRail(peer, local, e);
            }
          }
        };
    try {
      idle.register(selector, onEnd);
    } catch (IOException e) {
      idle.close();
    }
  }

  @Override
  public void close() {
    if (loop != null) {
      loop.stop();
    }
    listener.close();
    ready.values().forEach(Connection::closeQuietly);
    for (LinkOwner owner : LinkOwner.values()) {
      setRdmaNegotiator(owner, (_, connection) -> connection.close());
    }
  }

  private final class LoopHandler implements SelectorLoop.SelectorLoopOwner {
    private final ConnectionListener connectionListener;

    LoopHandler(ConnectionListener connectionListener) {
      this.connectionListener = connectionListener;
    }

    @Override
    public long tick() {
      connectors.entrySet().removeIf(each -> pollConnector(each.getKey(), each.getValue()));
      JcclException shortage = listener.pollShortage();
      if (shortage != null) {
        connectionListener.onDescriptorShortage(shortage);
      }
      return connectors.isEmpty() && shortage == null ? 0 : CONNECT_TICK_MILLIS;
    }

    private boolean pollConnector(ConnectionId connectionId, Connector connector) {
      try {
        Connection connection = connector.poll();
        if (connection != null && loop != null) {
          if (!railRoutes.finish(connectionId, connector.route())) {
            knownGoodRoutes.put(connectionId.peer, connector.route());
          } else if (connectionId.isTwoWay()) {
            connect(
                new ConnectionId(connectionId.peer, IDLE_TAG_OFFSET + connectionId.tag, true),
                connector.route().getAddress());
          }
          deliver(connectionId, connection, connectionListener, loop);
        } else if (connector.unansweredNanos() > 0) {
          connectionListener.onUnanswered(connectionId, connector.unansweredNanos());
        }
        return connection != null;
      } catch (IOException e) {
        if (connectionId.tag >= IDLE_TAG_OFFSET) {
          return true; // No call needs this connection, and its peer may simply have closed.
        } else if (railRoutes.abandon(connectionId, connector.describeAttempts())) {
          connectors.put(connectionId, firstConnector(connectionId, null));
          return false;
        }
        connectionListener.onUnreachable(
            connectionId, connector.describeAttempts(), connector.wasRefused());
        return true;
      } catch (JcclException shortage) {
        connectionListener.onDescriptorShortage(shortage);
        return false;
      }
    }

    @Override
    public void onFatalError(Throwable cause) {
      connectionListener.onFatalError(cause);
    }
  }
}
