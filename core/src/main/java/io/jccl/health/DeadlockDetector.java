package io.jccl.health;

import static java.util.stream.Collectors.joining;

import io.jccl.MismatchException;
import io.jccl.call.CallRecord;
import io.jccl.peers.Peers;
import io.jccl.peers.state.ProgressReport;
import io.jccl.peers.state.StallInfo;
import io.jccl.wait.MonotonicClock;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Looks for a cycle of blocked ranks, each of which needs a call that the next rank has not made.
 *
 * <p>The ranks' call counts prove that a call is missing, so a slow network or a slow rank is never
 * mistaken for a deadlock. Only transfers are followed from rank to rank. If a cycle has several
 * collectives, the latest of them needs every rank that is blocked in or before an earlier one,
 * which closes a shorter cycle. Ranks answer at different times, so the same cycle of the same
 * waits must be seen twice.
 */
final class DeadlockDetector {
  private static final long INTERVAL_NANOS = 500_000_000;
  private static final int MAX_SHOWN_EDGES = 6;

  /**
   * An edge of the wait-for graph: during the wait {@code waitId}, {@code rank} is blocked in a
   * call that needs {@code peer}.
   */
  private record WaitEdge(int rank, long waitId, CallRecord call, int peer) {
    @Override
    public String toString() {
      return "rank " + rank + " waits in " + call + " for rank " + peer;
    }
  }

  private final Peers peers;
  private @Nullable StatusPoll statusPoll;
  private long nextPollNanos = MonotonicClock.nanoTime() + INTERVAL_NANOS;
  private List<WaitEdge> lastCycle = List.of();

  DeadlockDetector(Peers peers) {
    this.peers = peers;
  }

  /** Returns the exception to throw once this rank is certain to be in a cycle, or else null. */
  @Nullable MismatchException poll() {
    if (MonotonicClock.nanoTime() - nextPollNanos < 0) {
      return null;
    }
    StatusPoll current = statusPoll != null ? statusPoll : new StatusPoll(peers);
    statusPoll = current;
    List<WaitEdge> cycle = search(current);
    if (!cycle.isEmpty() && cycle.equals(lastCycle)) {
      return mismatch(cycle);
    }
    if (!cycle.isEmpty() || current.isOutOfTime()) {
      lastCycle = cycle;
      statusPoll = null;
      nextPollNanos = MonotonicClock.nanoTime() + INTERVAL_NANOS;
    }
    return null;
  }

  /**
   * Searches breadth-first for a cycle through this rank, using the answers that have arrived so
   * far.
   */
  private List<WaitEdge> search(StatusPoll statusPoll) {
    int self = peers.rank();
    Map<Integer, WaitEdge> edgeInto = new HashMap<>();
    List<Integer> reached = new ArrayList<>(List.of(self));
    for (int i = 0; i < reached.size(); i++) {
      int rank = reached.get(i);
      ProgressReport report = reportIfBlocked(statusPoll, rank);
      StallInfo stall = report == null ? null : report.stall();
      if (stall == null) {
        continue;
      }
      for (CallRecord call : stall.blocking()) {
        boolean isTransfer = call.kind().isTransfer();
        int peer = isTransfer ? call.peer() : self;
        ProgressReport other =
            edgeInto.containsKey(peer) ? null : reportIfBlocked(statusPoll, peer);
        if (other != null && other.hasNotStarted(rank, call)) {
          WaitEdge edge = new WaitEdge(rank, stall.id(), call, peer);
          if (peer == self) {
            return cycleTo(edge, edgeInto);
          }
          edgeInto.put(peer, edge);
          reached.add(peer);
        }
      }
    }
    return List.of();
  }

  /**
   * Returns a rank's report if it has arrived and says that the rank's caller is blocked, or else
   * null.
   */
  private static @Nullable ProgressReport reportIfBlocked(StatusPoll statusPoll, int rank) {
    ProgressReport answer = statusPoll.answer(rank);
    StallInfo stall = answer == null ? null : answer.stall();
    return stall == null || stall.blocking().isEmpty() ? null : answer;
  }

  private static List<WaitEdge> cycleTo(WaitEdge last, Map<Integer, WaitEdge> edgeInto) {
    List<WaitEdge> cycle = new ArrayList<>();
    for (WaitEdge edge = last; edge != null; edge = edgeInto.get(edge.rank)) {
      cycle.add(edge);
    }
    return cycle.reversed();
  }

  private static MismatchException mismatch(List<WaitEdge> cycle) {
    return new MismatchException(
        "ranks wait for each other: "
            + cycle.stream().limit(MAX_SHOWN_EDGES).map(WaitEdge::toString).collect(joining("; "))
            + (cycle.size() > MAX_SHOWN_EDGES ? "; and so on, " + cycle.size() + " in all" : "")
            + ". Match each send with a recv, and put calls that must run concurrently in one group.");
  }
}
