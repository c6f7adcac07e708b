package io.jccl.bootstrap;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.jccl.JcclException;
import io.jccl.net.BootstrapHandle;
import io.jccl.net.Connection;
import io.jccl.net.FailureMessage;
import io.jccl.net.Frame;
import io.jccl.net.Frame.FrameKind;
import io.jccl.net.Hello;
import io.jccl.net.Secret;
import io.jccl.net.SelectorLoop;
import io.jccl.os.Errors;
import io.jccl.wait.MonotonicClock;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.concurrent.CountDownLatch;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Tracks the bootstrap of one communicator on the {@link BootstrapServer}. In each of {@link
 * #ROUNDS} rounds, every rank sends a contribution and receives those of all ranks. If a rank fails
 * or disconnects, all ranks are told why. Only the server's thread changes a session.
 */
final class BootstrapSession {
  static final int ROUNDS = 3;

  /** The most missing ranks that are named in a report. */
  static final int MAX_NAMED_RANKS = 32;

  /** How long a failure is kept for ranks that connect late. */
  private static final long FAILURE_RETENTION_NANOS = 60_000_000_000L;

  /** The interval between reports of the missing ranks when the list has changed. */
  private static final long UPDATE_NANOS = 50_000_000;

  /** The interval between those reports when the list is unchanged. */
  private static final long HEARTBEAT_NANOS = 250_000_000;

  private final Secret secret;
  private final SelectorLoop loop;
  private final List<Connection> connections = new ArrayList<>();
  private final SortedMap<Integer, Connection> clients = new TreeMap<>();
  private final SortedMap<Integer, Frame> contributions = new TreeMap<>();
  private final Map<Integer, String> names = new HashMap<>();
  private final BitSet notified = new BitSet();
  private final CountDownLatch end = new CountDownLatch(1);
  private @Nullable Hello firstHello;
  private @Nullable BootstrapClientInfo serverHost;
  private @Nullable FailureMessage failure;
  private long failedAtNanos;
  private long reportedAtNanos;
  private boolean changed;
  private int round;

  BootstrapSession(Secret secret, SelectorLoop loop) {
    this.secret = secret;
    this.loop = loop;
  }

  /**
   * Returns the secret, or null once the session is over. A rank that connects after that belongs
   * to the next session with the same id.
   */
  @Nullable Secret secret() {
    return round < ROUNDS ? secret : null;
  }

  void admit(Hello hello, Connection connection) {
    try {
      connection.register(loop.selector, () -> read(hello, connection));
      connections.add(connection);
    } catch (IOException e) {
      connection.close();
    }
  }

  private void read(Hello hello, Connection connection) {
    try {
      connection.flush();
      for (Frame frame; (frame = connection.next()) != null; ) {
        handleFrame(hello, connection, frame);
      }
    } catch (IOException e) {
      connection.close();
      connections.remove(connection);
      if (clients.remove(hello.rank(), connection) && round < ROUNDS) {
        int rank = hello.rank();
        String name = names.getOrDefault(rank, "rank " + rank);
        // The session must not stay open to notify a rank that has gone.
        notified.set(rank);
        fail(FailureMessage.of(Errors.diedDuringInit(rank, name, missing()), rank));
      }
    }
  }

  private void handleFrame(Hello hello, Connection connection, Frame frame) throws IOException {
    if (failure == null && round < ROUNDS && !connection.equals(clients.get(hello.rank()))) {
      register(hello, connection);
    }
    if (failure != null) {
      notifyFailure(hello.rank(), connection);
    } else if (round == ROUNDS || frame.kind() == FrameKind.DISMISSED) {
      dismiss();
    } else if (frame.kind() == FrameKind.FAILURE) {
      fail(FailureMessage.readFrom(frame.fields()));
    } else if (frame.kind() == FrameKind.PEER_INFO) {
      collect(hello, frame);
    } else if (frame.kind() == FrameKind.CLIENT_INFO) {
      onClientInfo(BootstrapClientInfo.readFrom(frame.fields()), connection);
    } else {
      throw frame.unexpected();
    }
  }

  private void register(Hello hello, Connection connection) throws IOException {
    if (hello.rank() < 0
        || hello.rank() >= hello.size()
        || hello.size() > BootstrapHandle.MAX_RANKS) {
      throw new IOException("no such rank");
    }
    try {
      Hello serverHello = new Hello("", BootstrapHandle.SERVER_RANK, hello.size(), 0);
      (firstHello == null ? serverHello : firstHello).checkAgainst(hello);
      if (clients.putIfAbsent(hello.rank(), connection) != null) {
        throw Errors.claimedTwice(hello.rank());
      }
      firstHello = firstHello == null ? hello : firstHello;
    } catch (JcclException e) {
      fail(FailureMessage.of(e, hello.rank()));
    }
  }

  /**
   * Records a client's identity, and tells the clients which rank runs the server. They need to
   * know that in advance, to name the rank if the server dies.
   */
  private void onClientInfo(BootstrapClientInfo clientInfo, Connection connection) {
    names.put(clientInfo.rank(), clientInfo.name());
    if (serverHost != null) {
      connection.post(new Frame(FrameKind.CLIENT_INFO, serverHost));
    } else if (clientInfo.runsServer()) {
      serverHost = clientInfo;
      clients.values().forEach(client -> client.post(new Frame(FrameKind.CLIENT_INFO, clientInfo)));
    }
  }

  private void collect(Hello hello, Frame contribution) {
    contributions.put(hello.rank(), contribution);
    changed = true;
    if (contributions.size() == hello.size()) {
      ByteArrayOutputStream all = new ByteArrayOutputStream();
      contributions.values().forEach(each -> all.writeBytes(each.encoded()));
      byte[] encoded = all.toByteArray();
      clients.values().forEach(client -> client.send(encoded));
      contributions.clear();
      round++;
    }
  }

  /**
   * Fails a bootstrap that is in progress, because the server has no file descriptor for another
   * client.
   */
  void failForDescriptors(JcclException shortage) {
    if (failure == null && firstHello != null && clients.size() < firstHello.size() && round == 0) {
      fail(
          new FailureMessage(
              FailureMessage.FailureKind.RANK_FAILED,
              serverHost == null ? List.of() : List.of(serverHost.rank()),
              "the bootstrap server's process " + shortage.getMessage()));
    }
  }

  private void fail(FailureMessage message) {
    failure = message;
    failedAtNanos = MonotonicClock.nanoTime();
    clients.forEach(this::notifyFailure);
    clients.clear();
    contributions.clear();
    // The ranks may try again after a time-out, so the session starts afresh.
    if (message.kind() == FailureMessage.FailureKind.TIMEOUT) {
      failure = null;
      firstHello = null;
      serverHost = null;
      round = 0;
      notified.clear();
    }
  }

  private void notifyFailure(int rank, Connection connection) {
    if (failure != null) {
      connection.post(new Frame(FrameKind.FAILURE, failure));
      notified.set(Math.clamp(rank, 0, BootstrapHandle.MAX_RANKS));
    }
  }

  /**
   * Ends a session that is no longer needed. A failed session stays open to notify its remaining
   * ranks.
   */
  void dismiss() {
    if (failure == null) {
      connections.forEach(connection -> connection.post(new Frame(FrameKind.DISMISSED)));
      round = ROUNDS;
    }
  }

  boolean isBusy() {
    return firstHello != null || failure != null;
  }

  /**
   * Sends any report that is due. Returns true once the session is over, all output is flushed and
   * the connections are closed.
   */
  boolean tick() {
    long now = MonotonicClock.nanoTime();
    boolean isDue =
        !clients.isEmpty() && now - reportedAtNanos > (changed ? UPDATE_NANOS : HEARTBEAT_NANOS);
    if (isDue && failure == null && round < ROUNDS) {
      changed = false;
      reportedAtNanos = now;
      List<Integer> missing = missing();
      Frame frame = new Frame(FrameKind.MISSING, out -> out.writeChars(asChars(missing)));
      clients.values().forEach(client -> client.post(frame));
    }
    boolean over =
        failure == null
            ? round == ROUNDS
            : notified.cardinality() >= size() || now - failedAtNanos > FAILURE_RETENTION_NANOS;
    if (!over || !connections.stream().allMatch(Connection::flush)) {
      return false;
    }
    connections.forEach(Connection::close);
    end.countDown();
    return true;
  }

  void awaitEnd(long nanos) {
    try {
      boolean _ = end.await(nanos, NANOSECONDS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  private int size() {
    return firstHello == null ? BootstrapHandle.MAX_RANKS : firstHello.size();
  }

  private List<Integer> missing() {
    return IntStream.range(0, size())
        .filter(rank -> !contributions.containsKey(rank))
        .limit(MAX_NAMED_RANKS)
        .boxed()
        .toList();
  }

  private static String asChars(List<Integer> ranks) {
    StringBuilder chars = new StringBuilder();
    ranks.forEach(rank -> chars.append((char) (int) rank));
    return chars.toString();
  }
}
