package io.jccl.chaos;

import io.jccl.chaos.Fault.Phase;
import io.jccl.chaos.RankEvent.Kind;
import java.util.stream.Stream;

/**
 * Checks a run's exceptions: each must have the class that fits the fault, and name only ranks that
 * are at fault.
 */
record ExceptionChecker(RunPlan plan, EventLog log) {
  Stream<String> violations() {
    return log.lines()
        .filter(line -> line.event().kind().isException() && !isExpected(line.rank(), line.event()))
        .map(line -> "rank " + line.rank() + " got a wrong diagnosis: " + line.event());
  }

  private boolean isExpected(int rank, RankEvent exception) {
    boolean afterShrink = exception.commName().startsWith(NamedCommunicator.SHRUNK_PREFIX);
    if (afterShrink) {
      return exception.kind() == Kind.RANK_FAILED
          && !exception.ranks().isEmpty()
          && exception.ranks().stream().allMatch(plan::kills);
    }
    return switch (exception.kind()) {
      case MISMATCH -> plan.fault().kind() == Fault.Kind.MISMATCH || namesRefusingRank(exception);
      case ERROR -> wasAbortedOrInterrupted(rank);
      default ->
          (!exception.ranks().isEmpty() || hasLostTheCreatorInInit(rank))
              && exception.ranks().stream().allMatch(named -> isAtFault(named, rank, exception));
    };
  }

  private boolean namesRefusingRank(RankEvent mismatch) {
    return plan.fault().kind() == Fault.Kind.REFUSAL
        && mismatch.text().matches("(?i).*rank " + plan.fault().victim() + "\\b.*");
  }

  private boolean isAtFault(int named, int reporter, RankEvent exception) {
    boolean isLost = plan.kills(named) || wasAbortedOrInterrupted(named);
    if (exception.kind() == Kind.RANK_FAILED) {
      return isLost
          || plan.isVictimOf(Fault.Kind.REFUSAL, named)
          || isBeyondThePartition(named, reporter)
          || failedInAnotherCommunicator(named, exception);
    }
    return plan.needsTimeout()
        && (isUnresponsive(named, reporter)
            || failedInAnotherCommunicator(named, exception)
            || (isLost && plan.fault().phase() == Phase.INIT));
  }

  /**
   * An init error may name no rank if the id's creator is lost: the id does not tell which rank
   * created it, and the creator may have had no chance to say so. A creator that was only stopped
   * gets the same error as the others when it resumes.
   */
  private boolean hasLostTheCreatorInInit(int rank) {
    return failedInInit(rank)
        && (plan.kills(plan.creator())
            || plan.isVictimOf(Fault.Kind.STOP, plan.creator())
            || plan.separates(rank, plan.creator()));
  }

  /**
   * A rank that is cut off from the bootstrap server fails its init, so ranks on its own side of
   * the partition may name it too.
   */
  private boolean isBeyondThePartition(int named, int reporter) {
    return plan.fault().kind().cutsOff()
        && (plan.separates(named, reporter)
            || (failedInInit(named) && plan.separates(named, plan.creator())));
  }

  private boolean failedInInit(int rank) {
    return plan.fault().phase() == Phase.INIT && !log.has(rank, Kind.SHRINKING);
  }

  private boolean wasAbortedOrInterrupted(int rank) {
    return plan.isVictimOf(Fault.Kind.ABORT, rank) || plan.isVictimOf(Fault.Kind.INTERRUPT, rank);
  }

  /**
   * A stopped rank must name itself too, unless it resumes in an init that all others have left.
   */
  private boolean isUnresponsive(int named, int reporter) {
    return plan.fault().kind() == Fault.Kind.STOP
        ? named == plan.fault().victim()
            || (reporter == plan.fault().victim() && failedInInit(named))
        : plan.separates(named, reporter);
  }

  /**
   * A rank that hits the fault in one communicator is late in its other communicators, and then
   * aborts them.
   */
  private boolean failedInAnotherCommunicator(int named, RankEvent exception) {
    return log.firstException(named)
        .filter(own -> !own.commName().equals(exception.commName()))
        .isPresent();
  }
}
