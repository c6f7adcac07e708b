package io.jccl.net;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;

import io.jccl.JcclException;
import io.jccl.net.Handshake.WrongSecretException;
import io.jccl.wait.MonotonicClock;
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

/**
 * Opens one authenticated connection without blocking. It tries each route in turn, and then starts
 * another pass over all of them. The caller polls it.
 */
public final class Connector implements AutoCloseable {
  /**
   * The policy for retrying after all routes have failed.
   *
   * @param maxRetries the maximum number of further passes over the routes
   * @param pauseMillis how much the pause grows with each pass
   * @param expectsRefusal whether the listener may not exist yet; if false, a refusal means that it
   *     is gone
   */
  public record RetryPolicy(
      long maxRetries, long pauseMillis, long maxPauseMillis, boolean expectsRefusal) {}

  /** How long a route may stay silent in the first pass. Each further pass adds as much again. */
  private static final long ROUTE_TIMEOUT_NANOS = 1_000_000_000;

  private final List<InetSocketAddress> routes;
  private final Secret secret;
  private final Hello self;
  private final RetryPolicy retries;
  private final @Nullable Selector selector;
  private final Map<String, String> reasons = new ConcurrentHashMap<>();
  private @Nullable Connection connection;
  private @Nullable Handshake handshake;
  private @Nullable Hello listenerHello;
  private int route;
  private int pass;
  private boolean refused;

  /** Whether, in this pass, a route accepted the TCP connection and then sent nothing. */
  private boolean backlogged;

  /**
   * The number of consecutive passes in which no route accepted the TCP connection. Even a stopped
   * rank's kernel would accept it.
   */
  private int failedPasses;

  private long answeredAt = MonotonicClock.nanoTime();

  /** The time at which the current attempt started, or else at which the next one may start. */
  private long attemptNanos = MonotonicClock.nanoTime();

  /** Creates a connector. The selector, if given, wakes whenever a poll would make progress. */
  public Connector(
      List<InetSocketAddress> routes,
      Secret secret,
      Hello self,
      RetryPolicy retries,
      @Nullable Selector selector) {
    this.routes = routes;
    this.secret = secret;
    this.self = self;
    this.retries = retries;
    this.selector = selector;
  }

  /**
   * Returns the connection, which the caller then owns, or null if it is not ready yet.
   *
   * @throws IOException if the connector gives up
   * @throws JcclException if this process cannot open another socket; it may be polled again
   */
  public @Nullable Connection poll() throws IOException {
    while (MonotonicClock.nanoTime() - attemptNanos >= 0) {
      try {
        return advance();
      } catch (IOException e) {
        close();
        tryNextRoute(e);
      }
    }
    return null;
  }

  /** Returns the current route, which after success is the one that worked. */
  public InetSocketAddress route() {
    return routes.get(route);
  }

  /** Returns the listener's hello, once {@link #poll} has returned the connection. */
  public Hello listenerHello() {
    return requireNonNull(listenerHello);
  }

  /** Returns whether, in the last pass, the first route was refused and no route was silent. */
  boolean wasRefused() {
    return refused && !reasons.containsValue("no answer");
  }

  /** Returns how long no route has accepted the connection, or 0 until all have failed twice. */
  long unansweredNanos() {
    return failedPasses < 2 || handshake != null ? 0 : MonotonicClock.nanoTime() - answeredAt;
  }

  /** Describes the outcome on each route so far. */
  public String describeAttempts() {
    return routes.stream()
        .map(Connector::name)
        .map(name -> name + " (" + reasons.getOrDefault(name, "no answer yet") + ")")
        .collect(joining(", "));
  }

  private @Nullable Connection advance() throws IOException {
    if (connection == null) {
      attemptNanos = MonotonicClock.nanoTime();
      connection = Connection.to(resolved(route()));
      if (selector != null) {
        connection.register(selector, () -> {});
      }
    }
    Connection current = connection;
    if (handshake == null && current.finishConnect()) {
      handshake = Handshake.outgoing(current, secret, self);
    }
    listenerHello = handshake == null ? null : handshake.poll();
    if (listenerHello != null) {
      connection = null;
      return current;
    }
    // A listener that has received our proof may be using the connection, so never drop that one.
    boolean droppable = handshake == null || (routes.size() > 1 && !handshake.hasPeerHello());
    if (droppable && MonotonicClock.nanoTime() - attemptNanos > ROUTE_TIMEOUT_NANOS * (pass + 1)) {
      backlogged |= handshake != null;
      throw new SocketTimeoutException("no answer");
    }
    return null;
  }

  private void tryNextRoute(IOException reason) throws IOException {
    reasons.put(name(route()), String.valueOf(reason.getMessage()));
    if (reason instanceof WrongSecretException) {
      throw reason;
    }
    // Only the first route counts: another may lead to the wrong machine, as a Docker bridge's
    // does.
    refused |= route == 0 && reason instanceof ConnectException;
    if (++route < routes.size()) {
      return;
    }
    route = 0;
    pass++;
    failedPasses = backlogged ? 0 : failedPasses + 1;
    answeredAt = backlogged ? MonotonicClock.nanoTime() : answeredAt;
    backlogged = false;
    if (failedPasses > retries.maxRetries || (wasRefused() && !retries.expectsRefusal)) {
      throw new ConnectException(describeAttempts());
    }
    refused = false;
    attemptNanos =
        MonotonicClock.nanoTime()
            + 1_000_000 * Math.min(retries.pauseMillis * pass, retries.maxPauseMillis);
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

  /** Abandons the attempt in progress. */
  @Override
  public void close() {
    if (connection != null) {
      connection.close();
    }
    connection = null;
    handshake = null;
  }
}
