package io.jccl.net;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;

import io.jccl.JcclException;
import io.jccl.net.Handshake.WrongSecretException;
import java.io.IOException;
import java.net.ConnectException;
import java.net.InetSocketAddress;
import java.net.SocketTimeoutException;
import java.net.UnknownHostException;
import java.nio.channels.Selector;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/** Makes one proved connection, trying each route in turn and then all of them again. Polled. */
public final class Dialer implements AutoCloseable {
  /**
   * How to go on when no route has worked.
   *
   * @param times how often to try them all again
   * @param pauseMillis how much longer to pause each time
   * @param expectsRefusal whether the listener may not be there yet; if not, it has gone
   */
  public record Retries(long times, long pauseMillis, long longestMillis, boolean expectsRefusal) {}

  /** How long a route may stay silent the first time; each retry allows as much again. */
  private static final long SILENCE_NANOS = 1_000_000_000;

  private final List<InetSocketAddress> routes;
  private final Secret secret;
  private final Hello self;
  private final Retries retries;
  private final @Nullable Selector selector;
  private final Map<String, String> reasons = new ConcurrentHashMap<>();
  private @Nullable Connection connection;
  private @Nullable Handshake handshake;
  private @Nullable Hello listener;
  private int route;
  private int pass;
  private boolean refused;

  /** Whether, in this pass, a route took the connection and then said nothing. */
  private boolean backlogged;

  /**
   * The passes in a row in which no route took the connection, as even a stopped rank's kernel
   * does.
   */
  private int failedPasses;

  private long answeredAt = System.nanoTime();

  /** When the attempt started, or else when the next one may. */
  private long since = System.nanoTime();

  /** A selector, if there is one, is woken whenever a poll would move. */
  public Dialer(
      List<InetSocketAddress> routes,
      Secret secret,
      Hello self,
      Retries retries,
      @Nullable Selector selector) {
    this.routes = routes;
    this.secret = secret;
    this.self = self;
    this.retries = retries;
    this.selector = selector;
  }

  /**
   * The connection, which is then the caller's, or null for now.
   *
   * @throws IOException when it gives up
   * @throws JcclException if this process has no socket to spare; it may be polled again
   */
  public @Nullable Connection poll() throws IOException {
    while (System.nanoTime() - since >= 0) {
      try {
        return advance();
      } catch (IOException e) {
        close();
        moveOn(e);
      }
    }
    return null;
  }

  /** The route that worked. */
  public InetSocketAddress route() {
    return routes.get(route);
  }

  /** Who answered, once {@link #poll} has given the connection. */
  public Hello listener() {
    return requireNonNull(listener);
  }

  /** Whether, in the last pass, the best route was refused and none was silent. */
  boolean wasRefused() {
    return refused && !reasons.containsValue("no answer");
  }

  /** For how long no route has taken the connection; 0 until all have failed twice. */
  long unansweredNanos() {
    return failedPasses < 2 || handshake != null ? 0 : System.nanoTime() - answeredAt;
  }

  /** What has come of each route so far. */
  public String account() {
    return routes.stream()
        .map(Dialer::name)
        .map(name -> name + " (" + reasons.getOrDefault(name, "no answer yet") + ")")
        .collect(joining(", "));
  }

  private @Nullable Connection advance() throws IOException {
    if (connection == null) {
      since = System.nanoTime();
      connection = Connection.to(resolved(route()));
      if (selector != null) {
        connection.watch(selector, () -> {});
      }
    }
    Connection current = connection;
    if (handshake == null && current.finishConnect()) {
      handshake = Handshake.dial(current, secret, self);
    }
    listener = handshake == null ? null : handshake.poll();
    if (listener != null) {
      connection = null;
      return current;
    }
    // A listener that has our proof may be using the connection, so that one is never dropped.
    boolean droppable = handshake == null || (routes.size() > 1 && !handshake.isRecognised());
    if (droppable && System.nanoTime() - since > SILENCE_NANOS * (pass + 1)) {
      backlogged |= handshake != null;
      throw new SocketTimeoutException("no answer");
    }
    return null;
  }

  private void moveOn(IOException reason) throws IOException {
    reasons.put(name(route()), String.valueOf(reason.getMessage()));
    if (reason instanceof WrongSecretException) {
      throw reason;
    }
    // Any other route may lead to the wrong machine, as the address of a Docker bridge does.
    refused |= route == 0 && reason instanceof ConnectException;
    if (++route < routes.size()) {
      return;
    }
    route = 0;
    pass++;
    failedPasses = backlogged ? 0 : failedPasses + 1;
    answeredAt = backlogged ? System.nanoTime() : answeredAt;
    backlogged = false;
    if (failedPasses > retries.times || (wasRefused() && !retries.expectsRefusal)) {
      throw new ConnectException(account());
    }
    refused = false;
    since =
        System.nanoTime() + 1_000_000 * Math.min(retries.pauseMillis * pass, retries.longestMillis);
  }

  private static InetSocketAddress resolved(InetSocketAddress address) throws IOException {
    InetSocketAddress found =
        address.isUnresolved()
            ? new InetSocketAddress(address.getHostString(), address.getPort())
            : address;
    if (found.isUnresolved()) {
      throw new UnknownHostException("no such host");
    }
    return found;
  }

  public static String name(InetSocketAddress address) {
    String host = address.getHostString();
    return (host.contains(":") ? "[" + host + "]" : host) + ":" + address.getPort();
  }

  /** Drops an attempt that is under way. */
  @Override
  public void close() {
    if (connection != null) {
      connection.close();
    }
    connection = null;
    handshake = null;
  }
}
