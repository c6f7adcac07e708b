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
 * monitor connections go to the {@link Operator}. Data connections wait here until a link takes
 * them. A <i>tag</i> distinguishes the connections between the same two ranks.
 */
public final class ConnectionManager implements AutoCloseable {
  /** The tag of control connections. */
  public static final int CONTROL = -1;

  /** The tag of monitor connections, on which only the accepting rank writes. */
  public static final int MONITOR = -2;

  /** Is added to a link's tag for the connection on which two ranks set up that link over RDMA. */
  private static final int RDMA = 1 << 20;

  private static final long DIAL_TICK_MILLIS = 20;

  /** Receives the connection manager's events, on the manager's thread. */
  public interface Operator {
    /** Called when a control or monitor connection is ready. */
    void contact(Line line, Connection connection, Selector selector);

    /** Called when a data connection is ready. */
    void connected();

    /**
     * Called repeatedly while a connection attempt continues, after {@code nanos} with no answer.
     */
    void unanswered(Line line, long nanos);

    /** Called when a connection attempt is abandoned. {@code refused} is true if nobody listens. */
    void unreachable(Line line, String account, boolean refused);

    /** Called when no descriptor is free for a connection, which is made once one is. */
    void lacks(JcclException shortage);

    void broke(Throwable cause);
  }

  /** Identifies a connection between this rank and a peer. This rank opens it if it is outgoing. */
  public record Line(int peer, int lane, boolean dialed) {
    public boolean carriesData() {
      return lane != CONTROL && lane != MONITOR;
    }

    Side side() {
      return lane < Side.PROXY.firstLane ? Side.HOST : Side.PROXY;
    }
  }

  /** The user of a link: calls on host memory, or the GPU's proxy thread. Each has its own tags. */
  public enum Side {
    HOST(0),
    PROXY(1 << 16);

    public final int firstLane;

    Side(int firstLane) {
      this.firstLane = firstLane;
    }
  }

  private final BootstrapHandle handle;
  private final int rank;
  private final int size;
  private final Dialer.Retries retries;
  private final AuthenticatingListener listener;
  private final Map<Line, SocketChannel> ready = new ConcurrentHashMap<>();
  private final Map<Line, Dialer> dialers = new ConcurrentHashMap<>();
  private final Map<Integer, InetSocketAddress> provenRoutes = new HashMap<>();
  private final Map<Line, Connection> proposals = new HashMap<>(); // guarded by this
  private final Map<Side, BiConsumer<Line, Connection>> negotiators = new EnumMap<>(Side.class);
  private List<ListenAddress> listenAddresses = List.of();
  private @Nullable SelectorLoop loop;

  public ConnectionManager(BootstrapHandle handle, int rank, int size, Settings settings) {
    this.handle = handle;
    this.rank = rank;
    this.size = size;
    retries =
        new Dialer.Retries(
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
  public ListenAddress listenAddress(@Nullable InetAddress proven) {
    return listener.listenAddress(proven);
  }

  /** Starts to accept and open connections, once the addresses of all ranks are known. */
  public void start(List<ListenAddress> listenAddresses, Operator operator) {
    this.listenAddresses = listenAddresses;
    SelectorLoop made = new SelectorLoop("jccl-network-" + rank, new Clerk(operator));
    loop = made;
    String name = handle.door(rank);
    listener.watch(
        made.selector,
        asked -> asked.equals(name) ? handle.secret() : null,
        new Hello(name, rank, size, 0),
        (hello, connection) -> {
          if (hello.rank() >= 0 && hello.rank() < size) {
            deliver(new Line(hello.rank(), hello.lane(), false), connection, operator, made);
          } else {
            connection.close();
          }
        });
    made.start();
  }

  /** Starts to connect to a peer. Any thread may call this. */
  public void dial(int peer, int lane) {
    SelectorLoop running = loop;
    if (running != null) {
      running.execute(() -> dialers.computeIfAbsent(new Line(peer, lane, true), this::dialer));
    }
  }

  /** Starts to open the connection on which the two ranks set up a link over RDMA. */
  public void propose(Line line) {
    dial(line.peer, RDMA + line.lane);
  }

  /**
   * Sets the handler for an owner's RDMA set-up connections, both incoming and outgoing. It also
   * gets those that have already arrived.
   */
  public synchronized void negotiateWith(Side side, BiConsumer<Line, Connection> taker) {
    negotiators.put(side, taker);
    for (Line line : List.copyOf(proposals.keySet())) {
      if (line.side() == side) {
        taker.accept(line, proposals.remove(line));
      }
    }
  }

  private synchronized void handOver(Line line, Connection connection) {
    var _ = connection.detach();
    BiConsumer<Line, Connection> negotiator = negotiators.get(line.side());
    if (negotiator != null) {
      negotiator.accept(line, connection);
    } else if (proposals.putIfAbsent(line, connection) != null) {
      connection.close();
    }
  }

  /** Returns whether {@link #take} would return a connection. */
  public boolean has(Line line) {
    return ready.containsKey(line);
  }

  /** Returns a data connection, which the caller then owns, or null if it is not connected yet. */
  public @Nullable SocketChannel take(Line line) {
    return ready.remove(line);
  }

  /**
   * Describes the connection attempts in progress, in sentences to append to a message.
   *
   * @param withMonitors whether to include monitor connections, for which only init waits
   */
  public String obstacles(boolean withMonitors) {
    return dialers.entrySet().stream()
        .filter(each -> withMonitors || each.getKey().lane != MONITOR)
        .map(
            each ->
                ". Rank %d has not reached rank %d at %s"
                    .formatted(rank, each.getKey().peer, each.getValue().account()))
        .distinct()
        .limit(3)
        .collect(joining());
  }

  private Dialer dialer(Line line) {
    InetSocketAddress proven = provenRoutes.get(line.peer);
    return new Dialer(
        proven != null ? List.of(proven) : listenAddresses.get(line.peer).routes(),
        handle.secret(),
        new Hello(handle.door(line.peer), rank, size, line.lane),
        retries,
        loop == null ? null : loop.selector);
  }

  private void deliver(Line line, Connection connection, Operator operator, SelectorLoop running) {
    if (!line.carriesData()) {
      operator.contact(line, connection, running.selector);
    } else if (line.lane >= RDMA) {
      handOver(new Line(line.peer, line.lane - RDMA, line.dialed), connection);
    } else if (ready.putIfAbsent(line, connection.detach()) == null) {
      operator.connected();
    } else {
      connection.close();
    }
  }

  @Override
  public void close() {
    if (loop != null) {
      loop.stop();
    }
    listener.close();
    ready.values().forEach(Connection::closeQuietly);
    for (Side side : Side.values()) {
      negotiateWith(side, (_, connection) -> connection.close());
    }
  }

  private final class Clerk implements SelectorLoop.Owner {
    private final Operator operator;

    Clerk(Operator operator) {
      this.operator = operator;
    }

    @Override
    public long tick() {
      dialers.entrySet().removeIf(each -> isOver(each.getKey(), each.getValue()));
      JcclException shortage = listener.pollShortage();
      if (shortage != null) {
        operator.lacks(shortage);
      }
      return dialers.isEmpty() && shortage == null ? 0 : DIAL_TICK_MILLIS;
    }

    private boolean isOver(Line line, Dialer dialer) {
      try {
        Connection connection = dialer.poll();
        if (connection != null && loop != null) {
          provenRoutes.put(line.peer, dialer.route());
          deliver(line, connection, operator, loop);
        } else if (dialer.unansweredNanos() > 0) {
          operator.unanswered(line, dialer.unansweredNanos());
        }
        return connection != null;
      } catch (IOException e) {
        operator.unreachable(line, dialer.account(), dialer.wasRefused());
        return true;
      } catch (JcclException shortage) {
        operator.lacks(shortage);
        return false;
      }
    }

    @Override
    public void broke(Throwable cause) {
      operator.broke(cause);
    }
  }
}
