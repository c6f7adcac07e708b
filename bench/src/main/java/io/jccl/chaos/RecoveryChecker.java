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
  Stream<String> violations() {
    return Stream.concat(disagreements(), plan.ranks().stream().flatMap(this::violations));
  }

  private Stream<String> disagreements() {
    return log
        .lines()
        .map(Line::event)
        .filter(event -> event.kind() == Kind.SHRUNK)
        .collect(groupingBy(RankEvent::commName, toSet()))
        .values()
        .stream()
        .filter(outcomes -> outcomes.size() > 1)
        .map(outcomes -> "the survivors disagree: " + outcomes);
  }

  private Stream<String> violations(int rank) {
    List<Integer> members =
        log.of(rank)
            .filter(event -> event.kind() == Kind.RECOVERED)
            .findFirst()
            .map(RankEvent::ranks)
            .orElse(List.of());
    List<Integer> expected =
        plan.ranks().stream().filter(other -> mustSurvive(other, rank)).toList();
    long goneCount = plan.ranks().stream().filter(this::hasDroppedOut).count();
    if (expected.contains(rank) && mustContinue(expected) && !members.containsAll(expected)) {
      return Stream.of(
          "rank %d should have gone on with %s, not %s".formatted(rank, expected, members));
    }
    if (!members.isEmpty() && !isMajority(members, goneCount)) {
      return Stream.of("rank %d went on with a minority, %s".formatted(rank, members));
    }
    return Stream.empty();
  }

  /** Half of the ranks are enough if the kernel shows that all the others are dead. */
  private boolean mustContinue(List<Integer> expected) {
    List<Integer> notProvedGone =
        plan.ranks().stream()
            .filter(other -> !expected.contains(other))
            .filter(other -> expected.stream().noneMatch(observer -> learnsOfExit(observer, other)))
            .toList();
    return expected.size() > notProvedGone.size()
        || (expected.size() == notProvedGone.size()
            && notProvedGone.stream().allMatch(plan::kills));
  }

  /**
   * Whether one rank is sure to learn that another is gone, along with its last consensus state: as
   * its local peer, or over a connection from init. A rank that is killed at step 0 may not have
   * been monitored yet.
   */
  private boolean learnsOfExit(int observer, int other) {
    boolean hasControlConnection =
        Integer.bitCount(observer ^ other) == 1 && (!plan.kills(other) || plan.fault().step() > 0);
    return isGone(other)
        && !plan.separates(observer, other)
        && (plan.machineOf(observer) == plan.machineOf(other) || hasControlConnection);
  }

  private boolean isMajority(List<Integer> ranks, long goneCount) {
    return 2L * ranks.size() > plan.size() - goneCount;
  }

  /** Whether a rank must be among the survivors that {@code observer} finds. */
  private boolean mustSurvive(int rank, int observer) {
    return !isGone(rank)
        && !plan.isVictimOf(Fault.Kind.STOP, rank)
        && !plan.separates(rank, observer)
        && !wasLate(rank, observer);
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
    return isGone(rank) || (log.has(rank, Kind.SHRINK_FAILED) && mayBeHeard);
  }

  /** Whether a time-out has named the rank, in which case shrink waits for it only briefly. */
  private boolean wasLate(int rank, int observer) {
    return log.lines()
        .filter(line -> !plan.separates(line.rank(), observer))
        .map(Line::event)
        .anyMatch(event -> event.kind() == Kind.TIMED_OUT && event.ranks().contains(rank));
  }
}
