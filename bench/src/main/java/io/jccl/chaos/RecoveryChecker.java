package io.jccl.chaos;

import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toSet;

import io.jccl.chaos.EventLog.Line;
import io.jccl.chaos.RankEvent.Kind;
import java.util.List;
import java.util.stream.Stream;

/**
 * Checks the outcome of shrink: all survivors must agree, a majority must continue, and a minority
 * must not.
 */
record RecoveryChecker(RunPlan plan, EventLog log) {
  Stream<String> complaints() {
    return Stream.concat(disagreements(), plan.ranks().stream().flatMap(this::complaints));
  }

  private Stream<String> disagreements() {
    return log
        .lines()
        .map(Line::event)
        .filter(event -> event.kind() == Kind.SHRUNK)
        .collect(groupingBy(RankEvent::place, toSet()))
        .values()
        .stream()
        .filter(outcomes -> outcomes.size() > 1)
        .map(outcomes -> "the survivors disagree: " + outcomes);
  }

  private Stream<String> complaints(int rank) {
    List<Integer> members =
        log.of(rank)
            .filter(event -> event.kind() == Kind.RECOVERED)
            .findFirst()
            .map(RankEvent::ranks)
            .orElse(List.of());
    List<Integer> due = plan.ranks().stream().filter(other -> isDue(other, rank)).toList();
    long gone = plan.ranks().stream().filter(this::hasDroppedOut).count();
    if (due.contains(rank) && mustGoOn(due) && !members.containsAll(due)) {
      return Stream.of("rank %d should have gone on with %s, not %s".formatted(rank, due, members));
    }
    if (!members.isEmpty() && !isMajority(members, gone)) {
      return Stream.of("rank %d went on with a minority, %s".formatted(rank, members));
    }
    return Stream.empty();
  }

  /** Half of the ranks are enough if the kernel shows that all the others are dead. */
  private boolean mustGoOn(List<Integer> due) {
    List<Integer> unproved =
        plan.ranks().stream()
            .filter(other -> !due.contains(other))
            .filter(other -> due.stream().noneMatch(witness -> seesGo(witness, other)))
            .toList();
    return due.size() > unproved.size()
        || (due.size() == unproved.size() && unproved.stream().allMatch(plan::kills));
  }

  /**
   * Whether one rank is sure to learn that another is gone, along with its last consensus state: as
   * its local peer, or over a connection from init. A rank that is killed at step 0 may not have
   * been monitored yet.
   */
  private boolean seesGo(int witness, int other) {
    boolean isContact =
        Integer.bitCount(witness ^ other) == 1 && (!plan.kills(other) || plan.fault().step() > 0);
    return isGone(other)
        && !plan.separates(witness, other)
        && (plan.machineOf(witness) == plan.machineOf(other) || isContact);
  }

  private boolean isMajority(List<Integer> ranks, long gone) {
    return 2L * ranks.size() > plan.size() - gone;
  }

  /** Whether a rank must be among the survivors that {@code observer} finds. */
  private boolean isDue(int rank, int witness) {
    return !isGone(rank)
        && !plan.hits(Fault.Kind.STOP, rank)
        && !plan.separates(rank, witness)
        && !wasLate(rank, witness);
  }

  /** Whether a rank was killed, has closed, or has failed its init. */
  private boolean isGone(int rank) {
    return plan.kills(rank) || !log.has(rank, Kind.SHRINKING);
  }

  /**
   * A rank whose shrink has failed also leaves the quorum, if the others can learn of that failure.
   */
  private boolean hasDroppedOut(int rank) {
    boolean mayBeHeard = !plan.fault().kind().cutsOff() || plan.endsEarly(rank);
    return isGone(rank) || (log.has(rank, Kind.STRANDED) && mayBeHeard);
  }

  /** Whether a time-out has named the rank, in which case shrink waits for it only briefly. */
  private boolean wasLate(int rank, int witness) {
    return log.lines()
        .filter(line -> !plan.separates(line.rank(), witness))
        .map(Line::event)
        .anyMatch(event -> event.kind() == Kind.TIMED_OUT && event.ranks().contains(rank));
  }
}
