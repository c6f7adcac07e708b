package io.jccl.control;

import io.jccl.call.CallRecord;
import io.jccl.call.CallSignature;
import io.jccl.control.Standing.State;
import java.util.ArrayDeque;
import java.util.HashSet;
import java.util.List;
import java.util.Queue;
import java.util.Set;
import java.util.SortedSet;
import java.util.TreeSet;

/**
 * Finds in a complete {@link Census} the ranks that hold up a wait. It looks through those that are
 * only waiting themselves, as a rank's neighbour in a ring is.
 */
final class Laggards {
  private final Census census;
  private final int size;
  private final Queue<Wait> waits = new ArrayDeque<>();
  private final Set<Integer> followed = new HashSet<>();
  private final Set<Long> collectives = new HashSet<>();

  /** Those that have not made a call that is needed, or do not answer. */
  private final SortedSet<Integer> absent = new TreeSet<>();

  /** Those that have made the collective, and yet are awaited in it. */
  private final SortedSet<Integer> stuck = new TreeSet<>();

  private Laggards(Census census, int size) {
    this.census = census;
    this.size = size;
  }

  /** In ascending order; none if all that are involved are waiting. */
  static List<Integer> behind(Wait own, Census census, int size) {
    Laggards search = new Laggards(census, size);
    for (Wait wait = own; wait != null; wait = search.waits.poll()) {
      search.examine(wait);
    }
    return List.copyOf(search.absent.isEmpty() ? search.stuck : search.absent);
  }

  private void examine(Wait wait) {
    CallRecord call = wait.call();
    boolean isTransfer = call.kind().isTransfer();
    if (!isTransfer && collectives.add(call.number())) {
      for (int rank = 0; rank < size; rank++) {
        Report report = census.report(rank);
        if (census.state(rank) == State.SILENT
            || (report != null && CallSignature.precedes(report.collectives(), call.number()))) {
          suspect(rank, true);
        }
      }
    }
    // This comes second, so that the background work of a rank that is absent is not followed.
    wait.awaited().forEach(peer -> suspect(peer, isTransfer));
  }

  private void suspect(int rank, boolean owesCall) {
    Report report = census.report(rank);
    Wait wait = report == null ? null : report.stall();
    if (wait == null || census.state(rank) != State.WAITING || (owesCall && !wait.attended())) {
      (owesCall ? absent : stuck).add(rank);
    } else if (!absent.contains(rank) && followed.add(rank)) {
      waits.add(wait);
    }
  }
}
