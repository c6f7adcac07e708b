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
 * A rank's listener, and the thread that makes and accepts its connections to other ranks. Control
 * and monitor connections go to the {@link Operator}; those for data wait here until a link takes
 * them.
 */
public final class ConnectionManager implements AutoCloseable {
  /** The lane of control connections. */
  public static final int CONTROL = -1;

  /** The lane of monitor connections, on which only the rank that accepts them writes. */
  public static final int MONITOR = -2;

  /** Added to a lane for the connection on which two ranks set up its link by RDMA. */
  private static final int RDMA = 1 << 20;

  private static final long DIAL_TICK_MILLIS = 20;

  /** Who is told what happens, on the switchboard's thread. */
  public interface Operator {
    /** A control or a monitor connection is ready. */
    void contact(Line line, Connection connection, Selector selector);

    /** A connection for data is ready. */
    void connected();

    /** A dial goes on, but nothing has taken it for so long. This is said again and again. */
    void unanswered(Line line, long nanos);

    /** A dial has been given up; {@code refused} if the answer was that nobody listens. */
    void unreachable(Line line, String account, boolean refused);

    /** This process has no descriptor for a connection, which is made once it has. */
    void lacks(JcclException shortage);

    void broke(Throwable cause);
  }

  /** One of the connections between this rank and a peer; {@code dialed} if this rank makes it. */
  public record Line(int peer, int lane, boolean dialed) {
    public boolean carriesData() {
      return lane != CONTROL && lane != MONITOR;
    }

    Side side() {
      return lane < Side.PROXY.firstLane ? Side.HOST : Side.PROXY;
    }
  }

  /** A rank's links for host memory, and those for its GPU. Each side has its own lanes. */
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

  /** Where other ranks should call; {@code proven} is an address that is known to lead out. */
  public ListenAddress listenAddress(@Nullable InetAddress proven) {
    return listener.listenAddress(proven);
  }

  /** Starts to answer and to dial, now that all ranks' places are known. */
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

  /** Asks for a connection to a peer. Any thread may. */
  public void dial(int peer, int lane) {
    SelectorLoop running = loop;
    if (running != null) {
      running.execute(() -> dialers.computeIfAbsent(new Line(peer, lane, true), this::dialer));
    }
  }

  /** Asks for a connection on which to propose that a line be RDMA. */
  public void propose(Line line) {
    dial(line.peer, RDMA + line.lane);
  }

  /** Hands over all such connections of a side, whoever has dialed them, from now on and so far. */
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

  /** Whether {@link #take} would give a connection. */
  public boolean has(Line line) {
    return ready.containsKey(line);
  }

  /** A connection for data, which is then the caller's, or null if it is not made yet. */
  public @Nullable SocketChannel take(Line line) {
    return ready.remove(line);
  }

  /**
   * What has come of the attempts that are under way, as the end of a message.
   *
   * @param withMonitors whether monitor connections count, for which only init waits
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
