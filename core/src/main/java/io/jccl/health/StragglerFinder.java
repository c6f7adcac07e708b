package io.jccl.health;

import io.jccl.call.CallRecord;
import io.jccl.call.CallSignature;
import io.jccl.health.RankProgress.RankActivity;
import io.jccl.peers.state.ProgressReport;
import io.jccl.peers.state.StallInfo;
import java.util.ArrayDeque;
import java.util.HashSet;
import java.util.List;
import java.util.Queue;
import java.util.Set;
import java.util.SortedSet;
import java.util.TreeSet;

/**
 * Finds the ranks that hold up a stalled call, from a complete {@link StatusPoll}. It follows the
 * waits of ranks that are only waiting themselves, as the previous rank in a ring may be.
 */
final class StragglerFinder {
  private final StatusPoll statusPoll;
  private final int size;
  private final Queue<StallInfo> stalls = new ArrayDeque<>();
  private final Set<Integer> followed = new HashSet<>();
  private final Set<Long> collectives = new HashSet<>();

  /** The ranks that have not made a call that is needed, or that do not answer. */
  private final SortedSet<Integer> absent = new TreeSet<>();

  /** The ranks that have made the collective, and yet are still awaited in it. */
  private final SortedSet<Integer> stuck = new TreeSet<>();

  private StragglerFinder(StatusPoll statusPoll, int size) {
    this.statusPoll = statusPoll;
    this.size = size;
  }

  /**
   * Returns the stragglers in ascending order. The list is empty if all ranks involved are waiting.
   */
  static List<Integer> find(StallInfo own, StatusPoll statusPoll, int size) {
    StragglerFinder search = new StragglerFinder(statusPoll, size);
    for (StallInfo stall = own; stall != null; stall = search.stalls.poll()) {
      search.examine(stall);
    }
    return List.copyOf(search.absent.isEmpty() ? search.stuck : search.absent);
  }

  private void examine(StallInfo stall) {
    CallRecord call = stall.call();
    boolean isTransfer = call.kind().isTransfer();
    if (!isTransfer && collectives.add(call.number())) {
      for (int rank = 0; rank < size; rank++) {
        ProgressReport report = statusPoll.report(rank);
        if (statusPoll.activity(rank) == RankActivity.SILENT
            || (report != null && CallSignature.precedes(report.collectives(), call.number()))) {
          examineRank(rank, true);
        }
      }
    }
    // The awaited ranks are examined second, so that the background work of an absent rank is not
    // followed.
    stall.awaited().forEach(peer -> examineRank(peer, isTransfer));
  }

  private void examineRank(int rank, boolean owesCall) {
    ProgressReport report = statusPoll.report(rank);
    StallInfo stall = report == null ? null : report.stall();
    if (stall == null
        || statusPoll.activity(rank) != RankActivity.WAITING
        || (owesCall && !stall.isUserWaiting())) {
      (owesCall ? absent : stuck).add(rank);
    } else if (!absent.contains(rank) && followed.add(rank)) {
      stalls.add(stall);
    }
  }
}
