package io.jccl.control;

import io.jccl.JcclException;
import io.jccl.RankFailedException;
import io.jccl.control.Neighbours.Presence;
import io.jccl.net.Failure;
import io.jccl.wait.Bell;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * All other ranks, as one of them sees them: {@link Neighbours} on its machine, and the rest over
 * the {@link Network}, which is null if there are none.
 */
public record Peers(int rank, Layout layout, Neighbours neighbours, @Nullable Network network)
    implements AutoCloseable {
  static final String DEAD = "died, or exited without closing its communicator";
  static final String CLOSED = "closed its communicator while it was needed";

  public Peers {
    if (network != null) {
      network.ring(neighbours.board(neighbours.seat()).bell());
    }
  }

  public int size() {
    return layout.size();
  }

  public boolean isNeighbour(int peer) {
    return layout.machineOf(peer) == layout.machineOf(rank);
  }

  /** This rank's own. */
  public Board board() {
    return neighbours.board(neighbours.seat());
  }

  /** Tells all ranks that this one has failed, and wakes them. */
  void announce(Failure failure) {
    board().poison(failure);
    Bell.fence();
    for (int seat = 0; seat < neighbours.size(); seat++) {
      neighbours.board(seat).bell().ring();
    }
    if (network != null) {
      network.announce(failure);
    }
  }

  void show(Status status) {
    board().show(status);
    if (network != null) {
      network.show(status);
    }
  }

  /** What a peer shows. One on another machine is asked, and shows nothing until it answers. */
  Status status(int peer) {
    if (network == null || isNeighbour(peer)) {
      return neighbours.board(layout.seatOf(peer)).status();
    }
    network.inquire(peer);
    return network.status(peer);
  }

  /** The failure that follows from a neighbour having failed or died, if one has. */
  @Nullable JcclException neighbourFailure() {
    // Boards first: a peer that failed and then exited has said why.
    for (int seat = 0; seat < neighbours.size(); seat++) {
      Failure failed = seat == neighbours.seat() ? null : neighbours.board(seat).failure();
      if (failed != null) {
        return failed.exception();
      }
    }
    for (int seat = 0; seat < neighbours.size(); seat++) {
      if (neighbours.presence(seat) == Presence.DEAD) {
        return blame(neighbours.rankAt(seat), DEAD);
      }
    }
    return neighbours.fault();
  }

  /** Why a peer will not do what this rank is waiting for, if it has left. */
  @Nullable JcclException absence(int peer) {
    return network == null || isNeighbour(peer) ? departure(peer) : network.absence(peer);
  }

  /** Why nothing more can be sent to a peer, if it has left or failed. */
  @Nullable JcclException departure(int peer) {
    if (network != null && !isNeighbour(peer)) {
      return network.departure(peer);
    }
    int seat = layout.seatOf(peer);
    if (neighbours.presence(seat) == Presence.HERE && !neighbours.board(seat).hasFailed()) {
      return null;
    }
    JcclException failure = neighbourFailure();
    return failure != null ? failure : blame(peer, CLOSED);
  }

  RankFailedException blame(int peer, String what) {
    String who =
        network != null ? network.describe(peer) : neighbours.describe(layout.seatOf(peer));
    return new RankFailedException(List.of(peer), who + " " + what);
  }

  static String describe(int rank, long pid, String host) {
    return "rank " + rank + " (pid " + pid + " on " + host + ")";
  }

  @Override
  public void close() {
    try (neighbours) {
      if (network != null) {
        network.close();
      }
    }
  }

  @Override
  public String toString() {
    return network == null ? neighbours.toString() : layout.machines() + " machines over TCP";
  }
}
