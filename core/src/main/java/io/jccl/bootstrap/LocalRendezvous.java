package io.jccl.bootstrap;

import io.jccl.net.FailureMessage;
import io.jccl.net.Handshake;
import io.jccl.net.HandshakeChannel;
import io.jccl.net.Hello;
import io.jccl.net.Secret;
import io.jccl.os.Errors;
import io.jccl.os.UnixSocket;
import io.jccl.peers.LocalMessage;
import io.jccl.peers.LocalPeerConnection;
import io.jccl.wait.MonotonicClock;
import io.jccl.wait.Polling;
import java.io.IOException;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.SequencedSet;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Connects a rank to every other rank on its machine, without blocking. Each rank listens on a Unix
 * socket whose name is derived from the secret and its rank, and connects to all lower ranks. So no
 * rank is special, and they may start in any order. Ranks count as being on the same machine
 * exactly if they connect this way, because they can then pass each other shared memory.
 */
final class LocalRendezvous implements AutoCloseable {
  /**
   * The most unauthenticated connections, in addition to one for each rank. Beyond that, the oldest
   * is closed, and a real rank then connects again.
   */
  private static final int MAX_UNAUTHENTICATED = 64;

  /**
   * How often to check whether a peer's process has ended. Its forked children may keep its socket
   * open.
   */
  private static final long CHECK_NANOS = 200_000_000;

  private static final String SERVICE = "neighbour";

  private record PendingHandshake(UnixSocket socket, Handshake handshake) {}

  private final Secret secret;
  private final Hello self;
  private final boolean thisUserOnly;
  private @Nullable UnixSocket listener;
  private final Map<Integer, String> names = new HashMap<>();
  private final Map<Integer, UnixSocket> authenticated = new HashMap<>();
  private final Map<Integer, PendingHandshake> outgoing = new HashMap<>();
  private final SequencedSet<PendingHandshake> incoming = new LinkedHashSet<>();
  private List<Integer> expected;
  private boolean isConnecting;
  private boolean peerHasConnectedAll;
  private long checkedAtNanos = MonotonicClock.nanoTime();

  /** Starts to listen. A rank that is {@code alone} neither listens nor connects. */
  LocalRendezvous(Secret secret, int rank, int size, boolean alone, boolean thisUserOnly) {
    this.secret = secret;
    this.thisUserOnly = thisUserOnly;
    self = new Hello(SERVICE, rank, size, 0);
    expected = IntStream.range(0, size).boxed().toList();
    listener = alone ? null : UnixSocket.listen(name(rank), size + MAX_UNAUTHENTICATED);
    if (!alone && listener == null) {
      throw Errors.claimedTwice(rank);
    }
  }

  /**
   * Starts to connect to these ranks, which include this one. Until then, this rank only accepts
   * connections.
   */
  void connectTo(List<Integer> ranks) {
    expected = ranks;
    isConnecting = true;
  }

  boolean isComplete() {
    return authenticated.size() == expected.size() - 1;
  }

  /**
   * Returns whether a peer has connected to all ranks before this rank has, which shows that all
   * ranks are on this machine.
   */
  boolean peerHasConnectedAll() {
    return peerHasConnectedAll;
  }

  /**
   * Makes as much progress as possible without blocking. Returns whether a new peer was
   * authenticated.
   */
  boolean poll() {
    int before = authenticated.size();
    if (listener != null) {
      if (isConnecting) {
        connectToLowerRanks();
      }
      accept(listener);
      outgoing.values().removeIf(this::advance);
      incoming.removeIf(this::advance);
    }
    if (!isComplete()) {
      checkPeers();
    }
    return authenticated.size() > before;
  }

  /** Pauses a wait that began at {@code sinceNanos}, until another poll may make progress. */
  void pause(long sinceNanos) {
    if (listener != null) {
      List<UnixSocket> watched = Stream.concat(unauthenticated(), Stream.of(listener)).toList();
      Polling.pause(sinceNanos, millis -> UnixSocket.awaitReadable(watched, millis));
    } else {
      Polling.pause(sinceNanos);
    }
  }

  /** Returns the lowest rank on this machine. All ranks must be known to be listening. */
  int lowestRankOnMachine() {
    for (int peer = 0; listener != null && peer < self.rank(); peer++) {
      if (authenticated.containsKey(peer)) {
        return peer;
      }
      UnixSocket probe = UnixSocket.connect(name(peer));
      if (probe != null) {
        probe.close();
        return peer;
      }
    }
    return self.rank();
  }

  /**
   * Returns the authenticated connection to each other rank, by rank. The caller takes ownership of
   * the sockets.
   */
  Map<Integer, UnixSocket> takeSockets() {
    Map<Integer, UnixSocket> sockets = Map.copyOf(authenticated);
    authenticated.clear();
    return sockets;
  }

  List<Integer> missing() {
    return expected.stream()
        .filter(rank -> rank != self.rank() && !authenticated.containsKey(rank))
        .toList();
  }

  private String name(int rank) {
    return names.computeIfAbsent(rank, _ -> secret.name("rank " + rank));
  }

  private void connectToLowerRanks() {
    for (int peer : expected) {
      if (peer < self.rank() && !authenticated.containsKey(peer) && !outgoing.containsKey(peer)) {
        UnixSocket socket = ifAllowed(UnixSocket.connect(name(peer)));
        if (socket != null) {
          outgoing.put(
              peer,
              new PendingHandshake(
                  socket, Handshake.outgoing(HandshakeChannel.of(socket), secret, self)));
        }
      }
    }
  }

  private void accept(UnixSocket open) {
    UnixSocket socket;
    for (int i = 0; i < MAX_UNAUTHENTICATED && (socket = ifAllowed(open.accept())) != null; i++) {
      incoming.add(
          new PendingHandshake(
              socket, Handshake.incoming(HandshakeChannel.of(socket), _ -> secret, self)));
      if (incoming.size() > self.size() + MAX_UNAUTHENTICATED) {
        incoming.removeFirst().socket.close();
      }
    }
  }

  private @Nullable UnixSocket ifAllowed(@Nullable UnixSocket socket) {
    if (socket != null && thisUserOnly && !socket.isOfThisUser()) {
      socket.close();
      return null;
    }
    return socket;
  }

  /**
   * Advances a handshake. Returns true once it is over, and its socket is either authenticated or
   * closed.
   */
  private boolean advance(PendingHandshake pending) {
    try {
      Hello hello = pending.handshake.poll();
      if (hello != null) {
        self.checkAgainst(hello);
        if (authenticated.putIfAbsent(hello.rank(), pending.socket) != null) {
          throw Errors.claimedTwice(hello.rank());
        }
      }
      return hello != null;
    } catch (IOException e) {
      pending.socket.close();
      return true;
    }
  }

  /**
   * Throws if an authenticated peer has disconnected. No peer can finish its init before this rank
   * has connected to all ranks, so a disconnect is always a failure.
   */
  private void checkPeers() {
    if (MonotonicClock.nanoTime() - checkedAtNanos > CHECK_NANOS) {
      checkedAtNanos = MonotonicClock.nanoTime();
      authenticated.values().stream()
          .filter(UnixSocket::hasPeerEnded)
          .forEach(UnixSocket::shutDown);
      peerHasConnectedAll =
          authenticated.values().stream().anyMatch(LocalPeerConnection::hasOffered);
    }
    List<UnixSocket> gone =
        authenticated.isEmpty()
            ? List.of()
            : UnixSocket.hungUp(List.copyOf(authenticated.values()));
    for (int rank : List.copyOf(authenticated.keySet())) {
      if (gone.contains(authenticated.get(rank))) {
        List<Integer> missing = missing();
        try (LocalPeerConnection departed =
            new LocalPeerConnection(authenticated.remove(rank), LocalMessage::close)) {
          departed.read();
          throw departed.leftDuringInit(rank, missing);
        }
      }
    }
  }

  /** Stops accepting and making connections. */
  void stopListening() {
    if (listener != null) {
      listener.close();
      listener = null;
    }
  }

  /**
   * Sends the reason for this rank's failure on every connection, because a peer may already have
   * authenticated this rank before the handshake has finished here.
   */
  void sendFailure(FailureMessage message) {
    Stream.concat(unauthenticated(), authenticated.values().stream())
        .distinct()
        .forEach(socket -> LocalPeerConnection.sendFailure(socket, message));
  }

  private Stream<UnixSocket> unauthenticated() {
    return Stream.concat(outgoing.values().stream(), incoming.stream())
        .map(PendingHandshake::socket);
  }

  @Override
  public void close() {
    Stream.of(unauthenticated(), authenticated.values().stream(), Stream.ofNullable(listener))
        .flatMap(sockets -> sockets)
        .distinct()
        .forEach(UnixSocket::close);
  }
}
