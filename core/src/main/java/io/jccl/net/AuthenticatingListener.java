package io.jccl.net;

import io.jccl.JcclException;
import io.jccl.net.Handshake.WrongSecretException;
import io.jccl.net.InterfaceSelector.NetInterface;
import io.jccl.os.Errors;
import io.jccl.os.HostInfo;
import io.jccl.os.ProcessIdentity;
import io.jccl.settings.Settings;
import io.jccl.wait.MonotonicClock;
import java.io.IOException;
import java.net.BindException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ProtocolException;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.SequencedSet;
import java.util.function.BiConsumer;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Accepts TCP connections, and passes on only those that authenticate. It listens on all
 * interfaces, so that ranks of its own machine can use loopback. If the settings allow only
 * loopback, it listens only there.
 */
public final class AuthenticatingListener implements AutoCloseable {
  /** Beyond this many unauthenticated connections, the oldest is closed. A real rank reconnects. */
  private static final int MAX_UNAUTHENTICATED = 512;

  private static final int ACCEPT_BATCH = 32;

  /** Up to this many unauthenticated connections may be real ranks that were just accepted. */
  private static final int EXPECTED_UNAUTHENTICATED = ACCEPT_BATCH;

  private static final int BACKLOG = 4096;

  /** How long incoming connections stay in the backlog when no file descriptor is free. */
  private static final long PAUSE_NANOS = 50_000_000;

  private final ServerSocketChannel listener;
  private final List<InetAddress> addresses;
  private final SequencedSet<Connection> unauthenticated = new LinkedHashSet<>();

  private volatile @Nullable String lastRejection;
  private @Nullable SelectionKey key;
  private @Nullable JcclException shortage;
  private long pausedAt;

  private AuthenticatingListener(ServerSocketChannel listener, List<InetAddress> addresses) {
    this.listener = listener;
    this.addresses = addresses;
  }

  /** Listens on any port that the settings allow. */
  public static AuthenticatingListener open(Settings settings) {
    int[] ports =
        settings
            .find(Settings.PORT_RANGE)
            .map(range -> IntStream.rangeClosed(range.low(), range.high()).toArray())
            .orElse(new int[1]);
    String range = settings.text(Settings.PORT_RANGE).orElse("");
    return open(usable(settings), ports, "no port of JCCL_PORT_RANGE=" + range + " is free");
  }

  /** Listens on the first free port among those of the given addresses. */
  public static AuthenticatingListener open(List<InetSocketAddress> wanted, Settings settings) {
    boolean local = wanted.stream().allMatch(AuthenticatingListener::isLoopback);
    return open(
        local ? List.of(loopbackOf(wanted.getFirst())) : usable(settings),
        wanted.stream().mapToInt(InetSocketAddress::getPort).distinct().toArray(),
        "rank 0 finds no free port among %s; choose another with JCCL_PORT or NCCL_COMM_ID"
            .formatted(wanted.stream().map(Connector::name).toList()));
  }

  /**
   * Returns the given addresses of rank 0, with their hosts replaced by loopback if the settings
   * allow no other interface.
   */
  public static List<InetSocketAddress> restrictToLoopback(
      List<InetSocketAddress> given, Settings settings) {
    if (given.stream().allMatch(AuthenticatingListener::isLoopback)) {
      return given;
    }
    List<InetAddress> usable = usable(settings);
    return !usable.stream().allMatch(InetAddress::isLoopbackAddress)
        ? given
        : given.stream().map(a -> new InetSocketAddress(usable.getFirst(), a.getPort())).toList();
  }

  /**
   * Returns whether an address is literally loopback. Names are not resolved: one that means
   * loopback here may mean this machine elsewhere.
   */
  static boolean isLoopback(InetSocketAddress address) {
    String host = address.getHostString();
    return host.matches("localhost|127[.\\d]+|[0:]+1");
  }

  private static InetAddress loopbackOf(InetSocketAddress address) {
    String host = address.getHostString();
    return host.equals("localhost")
        ? InetAddress.getLoopbackAddress()
        : InetAddress.ofLiteral(host);
  }

  private static List<InetAddress> usable(Settings settings) {
    return InterfaceSelector.usable(settings).stream().map(NetInterface::address).toList();
  }

  private static AuthenticatingListener open(
      List<InetAddress> addresses, int[] ports, String noPortMessage) {
    boolean local = addresses.stream().allMatch(InetAddress::isLoopbackAddress);
    try {
      for (int port : ports) {
        ServerSocketChannel listener = ServerSocketChannel.open();
        try {
          KeepAlive.configure(listener);
          listener.bind(new InetSocketAddress(local ? addresses.getFirst() : null, port), BACKLOG);
          listener.configureBlocking(false);
          return new AuthenticatingListener(listener, addresses);
        } catch (IOException e) {
          listener.close();
          if (!(e instanceof BindException) || port == 0) {
            throw e;
          }
        }
      }
    } catch (IOException e) {
      throw Errors.system("listen for other ranks", e);
    }
    throw Errors.system(noPortMessage);
  }

  /**
   * Returns where to connect to this listener. {@code knownGood}, an address that is known to reach
   * other machines, comes first if it is allowed.
   */
  public ListenAddress listenAddress(@Nullable InetAddress knownGood) {
    Stream<InetAddress> best =
        Stream.ofNullable(knownGood).filter(a -> addresses.contains(a) && !a.isLoopbackAddress());
    return new ListenAddress(
        HostInfo.networkStack(),
        ProcessIdentity.own(),
        listener.socket().getLocalPort(),
        Stream.concat(best, addresses.stream())
            .distinct()
            .limit(ListenAddress.MAX_ADDRESSES)
            .toList());
  }

  /**
   * Registers with a selector, whose thread then runs the handshake with incoming connections and
   * passes the authenticated ones to {@code admit}.
   */
  public void register(
      Selector selector,
      Function<String, @Nullable Secret> secrets,
      Hello self,
      BiConsumer<Hello, Connection> admit) {
    Runnable accept =
        () -> {
          Connection incoming;
          for (int i = 0; i < ACCEPT_BATCH && (incoming = accept(i == 0)) != null; i++) {
            startHandshake(selector, incoming, Handshake.incoming(incoming, secrets, self), admit);
          }
        };
    try {
      key = listener.register(selector, SelectionKey.OP_ACCEPT, accept);
    } catch (IOException e) {
      throw Errors.system("listen for other ranks", e);
    }
  }

  /**
   * Accepts a connection, or returns null. Linux reports a lack of descriptors even if no
   * connection is pending, so an error counts only on the {@code first} try.
   */
  private @Nullable Connection accept(boolean first) {
    SocketChannel channel;
    try {
      channel = listener.accept();
    } catch (IOException e) {
      if (first) {
        pause(e);
      }
      return null;
    }
    try {
      return channel == null ? null : new Connection(channel);
    } catch (IOException e) {
      return null; // the other end has already closed
    }
  }

  private void pause(IOException reason) {
    if (unauthenticated.size() > EXPECTED_UNAUTHENTICATED) {
      unauthenticated.removeFirst().close(); // they may have used up the descriptors
    } else if (key != null) {
      key.interestOps(0);
      shortage = Errors.system("accept a connection from another rank", reason);
      pausedAt = MonotonicClock.nanoTime();
    }
  }

  /**
   * Returns the error for which accepting is paused, or null. After an error the selector's thread
   * must call this again soon, which resumes accepting once the pause is over.
   */
  public @Nullable JcclException pollShortage() {
    if (shortage != null && key != null && MonotonicClock.nanoTime() - pausedAt > PAUSE_NANOS) {
      shortage = null;
      key.interestOps(SelectionKey.OP_ACCEPT);
    }
    return shortage;
  }

  private void startHandshake(
      Selector selector,
      Connection incoming,
      Handshake handshake,
      BiConsumer<Hello, Connection> admit) {
    unauthenticated.add(incoming);
    if (unauthenticated.size() > MAX_UNAUTHENTICATED) {
      unauthenticated.removeFirst().close();
    }
    try {
      incoming.register(selector, () -> advance(incoming, handshake, admit));
    } catch (IOException e) {
      drop(incoming);
    }
  }

  private void advance(
      Connection incoming, Handshake handshake, BiConsumer<Hello, Connection> admit) {
    try {
      Hello hello = handshake.poll();
      if (hello != null) {
        unauthenticated.remove(incoming);
        admit.accept(hello, incoming);
      }
    } catch (IOException e) {
      if (e instanceof WrongSecretException || e instanceof ProtocolException) {
        lastRejection = e.getMessage();
      }
      drop(incoming);
    }
  }

  /** Returns why the last rejected connection was rejected, or null. */
  public @Nullable String lastRejection() {
    return lastRejection;
  }

  private void drop(Connection incoming) {
    unauthenticated.remove(incoming);
    incoming.close();
  }

  @Override
  public void close() {
    Connection.closeQuietly(listener);
  }
}
