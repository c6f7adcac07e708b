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
  private static final int MOST_STRANGERS = 64;

  /**
   * How often to check whether a peer's process has ended. Its forked children may keep its socket
   * open.
   */
  private static final long CHECK_NANOS = 200_000_000;

  private static final String DOOR = "neighbour";

  private record Caller(UnixSocket socket, Handshake handshake) {}

  private final Secret secret;
  private final Hello self;
  private final boolean thisUserOnly;
  private @Nullable UnixSocket listener;
  private final Map<Integer, String> names = new HashMap<>();
  private final Map<Integer, UnixSocket> members = new HashMap<>();
  private final Map<Integer, Caller> dialed = new HashMap<>();
  private final SequencedSet<Caller> accepted = new LinkedHashSet<>();
  private List<Integer> expected;
  private boolean seeks;
  private boolean memberHasMetAll;
  private long checkedAt = System.nanoTime();

  /** Starts to listen. A rank that is {@code alone} neither listens nor connects. */
  LocalRendezvous(Secret secret, int rank, int size, boolean alone, boolean thisUserOnly) {
    this.secret = secret;
    this.thisUserOnly = thisUserOnly;
    self = new Hello(DOOR, rank, size, 0);
    expected = IntStream.range(0, size).boxed().toList();
    listener = alone ? null : UnixSocket.listen(name(rank), size + MOST_STRANGERS);
    if (!alone && listener == null) {
      throw Errors.claimedTwice(rank);
    }
  }

  /**
   * Starts to connect to these ranks, which include this one. Until then, this rank only accepts
   * connections.
   */
  void seek(List<Integer> ranks) {
    expected = ranks;
    seeks = true;
  }

  boolean isComplete() {
    return members.size() == expected.size() - 1;
  }

  /**
   * Returns whether a peer has connected to all ranks before this rank has, which shows that all
   * ranks are on this machine.
   */
  boolean memberHasMetAll() {
    return memberHasMetAll;
  }

  /**
   * Makes as much progress as possible without blocking. Returns whether a new peer was
   * authenticated.
   */
  boolean poll() {
    int before = members.size();
    if (listener != null) {
      if (seeks) {
        dialLowerRanks();
      }
      accept(listener);
      dialed.values().removeIf(this::advance);
      accepted.removeIf(this::advance);
    }
    if (!isComplete()) {
      checkMembers();
    }
    return members.size() > before;
  }

  /** Pauses a wait that began at {@code since}, until another poll may make progress. */
  void pause(long since) {
    if (listener != null) {
      List<UnixSocket> watched = Stream.concat(unproved(), Stream.of(listener)).toList();
      Polling.pause(since, millis -> UnixSocket.awaitReadable(watched, millis));
    } else {
      Polling.pause(since);
    }
  }

  /** Returns the lowest rank on this machine. All ranks must be known to be listening. */
  int lowestNeighbour() {
    for (int peer = 0; listener != null && peer < self.rank(); peer++) {
      if (members.containsKey(peer)) {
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
    Map<Integer, UnixSocket> sockets = Map.copyOf(members);
    members.clear();
    return sockets;
  }

  List<Integer> missing() {
    return expected.stream()
        .filter(rank -> rank != self.rank() && !members.containsKey(rank))
        .toList();
  }

  private String name(int rank) {
    return names.computeIfAbsent(rank, _ -> secret.name("rank " + rank));
  }

  private void dialLowerRanks() {
    for (int peer : expected) {
      if (peer < self.rank() && !members.containsKey(peer) && !dialed.containsKey(peer)) {
        UnixSocket socket = admissible(UnixSocket.connect(name(peer)));
        if (socket != null) {
          dialed.put(
              peer,
              new Caller(socket, Handshake.outgoing(HandshakeChannel.of(socket), secret, self)));
        }
      }
    }
  }

  private void accept(UnixSocket open) {
    UnixSocket socket;
    for (int i = 0; i < MOST_STRANGERS && (socket = admissible(open.accept())) != null; i++) {
      accepted.add(
          new Caller(socket, Handshake.incoming(HandshakeChannel.of(socket), _ -> secret, self)));
      if (accepted.size() > self.size() + MOST_STRANGERS) {
        accepted.removeFirst().socket.close();
      }
    }
  }

  private @Nullable UnixSocket admissible(@Nullable UnixSocket socket) {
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
  private boolean advance(Caller caller) {
    try {
      Hello hello = caller.handshake.poll();
      if (hello != null) {
        self.checkAgainst(hello);
        if (members.putIfAbsent(hello.rank(), caller.socket) != null) {
          throw Errors.claimedTwice(hello.rank());
        }
      }
      return hello != null;
    } catch (IOException e) {
      caller.socket.close();
      return true;
    }
  }

  /**
   * Throws if an authenticated peer has disconnected. No peer can finish its init before this rank
   * has connected to all ranks, so a disconnect is always a failure.
   */
  private void checkMembers() {
    if (System.nanoTime() - checkedAt > CHECK_NANOS) {
      checkedAt = System.nanoTime();
      members.values().stream().filter(UnixSocket::hasPeerEnded).forEach(UnixSocket::shutDown);
      memberHasMetAll = members.values().stream().anyMatch(LocalPeerConnection::hasOffered);
    }
    List<UnixSocket> gone =
        members.isEmpty() ? List.of() : UnixSocket.hungUp(List.copyOf(members.values()));
    for (int rank : List.copyOf(members.keySet())) {
      if (gone.contains(members.get(rank))) {
        List<Integer> missing = missing();
        try (LocalPeerConnection leaver =
            new LocalPeerConnection(members.remove(rank), LocalMessage::close)) {
          leaver.read();
          throw leaver.leftDuringInit(rank, missing);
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
  void excuse(FailureMessage why) {
    Stream.concat(unproved(), members.values().stream())
        .distinct()
        .forEach(socket -> LocalPeerConnection.sendFailure(socket, why));
  }

  private Stream<UnixSocket> unproved() {
    return Stream.concat(dialed.values().stream(), accepted.stream()).map(Caller::socket);
  }

  @Override
  public void close() {
    Stream.of(unproved(), members.values().stream(), Stream.ofNullable(listener))
        .flatMap(sockets -> sockets)
        .distinct()
        .forEach(UnixSocket::close);
  }
}
