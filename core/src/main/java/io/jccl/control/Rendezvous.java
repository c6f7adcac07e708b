package io.jccl.control;

import io.jccl.RankFailedException;
import io.jccl.net.Handshake;
import io.jccl.net.Handshake.Hello;
import io.jccl.net.Secret;
import io.jccl.os.Errors;
import io.jccl.os.UnixSocket;
import io.jccl.settings.Version;
import java.io.EOFException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.SequencedSet;
import java.util.stream.IntStream;

/**
 * Connects a rank to every other rank of its machine. Each listens under a name that follows from
 * the secret and its rank, and dials all lower ranks, so none is special and they may start in any
 * order.
 */
final class Rendezvous {
  /** Unproved connections beyond this many push out the oldest. A member then dials again. */
  private static final int MOST_STRANGERS = 64;

  private static final int REDIAL_MILLIS = 5;

  private final Secret secret;
  private final Hello self;
  private final List<String> names;
  private final Map<Integer, UnixSocket> members = new HashMap<>();
  private final Map<Integer, Handshake> dialed = new HashMap<>();
  private final SequencedSet<Handshake> accepted = new LinkedHashSet<>();

  private Rendezvous(Secret secret, int rank, int size) {
    this.secret = secret;
    self = new Hello(rank, size, Version.TEXT);
    names = IntStream.rangeClosed(0, rank).mapToObj(r -> secret.name("rank " + r)).toList();
  }

  /** A proved connection to each other rank, by rank. */
  static Map<Integer, UnixSocket> meet(Secret secret, int rank, int size, Patience patience) {
    Rendezvous rendezvous = new Rendezvous(secret, rank, size);
    try (UnixSocket listener = rendezvous.listen()) {
      rendezvous.run(listener, patience);
      return rendezvous.members;
    } catch (RuntimeException e) {
      rendezvous.members.values().forEach(UnixSocket::close);
      throw e;
    } finally {
      rendezvous.unproved().forEach(UnixSocket::close);
    }
  }

  private UnixSocket listen() {
    UnixSocket listener = UnixSocket.listen(names.getLast(), self.size() + MOST_STRANGERS);
    if (listener == null) {
      throw Errors.usage(
          "two callers claim rank " + self.rank() + " with the same id; each needs its own rank");
    }
    return listener;
  }

  private void run(UnixSocket listener, Patience patience) {
    while (true) {
      dialLowerRanks();
      accept(listener);
      dialed.values().removeIf(this::advance);
      accepted.removeIf(this::advance);
      if (members.size() == self.size() - 1) {
        return;
      }
      checkMembers();
      patience.check(this::missing);
      List<UnixSocket> watched = unproved();
      watched.add(listener);
      UnixSocket.awaitReadable(watched, REDIAL_MILLIS);
      Thread.yield(); // poll holds a virtual thread's carrier, which another rank may need
    }
  }

  private void dialLowerRanks() {
    for (int peer = 0; peer < self.rank(); peer++) {
      if (!members.containsKey(peer) && !dialed.containsKey(peer)) {
        UnixSocket socket = UnixSocket.connect(names.get(peer));
        if (socket != null) {
          dialed.put(peer, new Handshake(socket, secret, self, true));
        }
      }
    }
  }

  private void accept(UnixSocket listener) {
    for (int i = 0; i < MOST_STRANGERS; i++) {
      UnixSocket socket = listener.accept();
      if (socket == null) {
        return;
      }
      accepted.add(new Handshake(socket, secret, self, false));
      if (accepted.size() > self.size() + MOST_STRANGERS) {
        accepted.removeFirst().socket().close();
      }
    }
  }

  /** Whether the handshake is over, with its socket either a member's or closed. */
  private boolean advance(Handshake handshake) {
    try {
      Hello hello = handshake.poll();
      if (hello != null) {
        checkAgreement(hello);
        members.put(hello.rank(), handshake.socket());
      }
      return hello != null;
    } catch (EOFException e) {
      handshake.socket().close();
      return true;
    }
  }

  private void checkAgreement(Hello peer) {
    if (!peer.version().equals(self.version())) {
      throw disagreement("run the same version of jccl", peer, self.version(), peer.version());
    }
    if (peer.size() != self.size()) {
      throw disagreement("give the same size", peer, self.size(), peer.size());
    }
    if (members.containsKey(peer.rank())) {
      throw Errors.usage("two callers claim rank " + peer.rank() + " with the same id");
    }
  }

  private RuntimeException disagreement(String rule, Hello peer, Object own, Object other) {
    return Errors.usage(
        "all ranks must %s, but rank %d has %s and rank %d has %s"
            .formatted(rule, self.rank(), own, peer.rank(), other));
  }

  /** No member can finish its init before this rank has met everyone, so none may leave. */
  private void checkMembers() {
    List<UnixSocket> gone = UnixSocket.hungUp(List.copyOf(members.values()));
    if (!gone.isEmpty()) {
      List<Integer> ranks =
          members.keySet().stream().filter(rank -> gone.contains(members.get(rank))).toList();
      throw leftDuringInit(ranks, missing());
    }
  }

  static RankFailedException leftDuringInit(List<Integer> ranks, List<Integer> missing) {
    return new RankFailedException(
        ranks, "ranks " + ranks + " died or gave up during init, which still lacked " + missing);
  }

  private List<Integer> missing() {
    return IntStream.range(0, self.size())
        .filter(rank -> rank != self.rank() && !members.containsKey(rank))
        .boxed()
        .toList();
  }

  private List<UnixSocket> unproved() {
    List<UnixSocket> sockets = new ArrayList<>();
    dialed.values().forEach(handshake -> sockets.add(handshake.socket()));
    accepted.forEach(handshake -> sockets.add(handshake.socket()));
    return sockets;
  }
}
