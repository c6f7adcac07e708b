package io.jccl.chaos;

import io.jccl.chaos.Fault.Moment;
import io.jccl.chaos.RankEvent.Kind;
import java.util.stream.Stream;

/**
 * Checks a run's exceptions: each must have the class that fits the fault, and name only ranks that
 * are at fault.
 */
record ExceptionChecker(RunPlan plan, EventLog log) {
  Stream<String> complaints() {
    return log.lines()
        .filter(line -> line.event().kind().isException() && !isFair(line.rank(), line.event()))
        .map(line -> "rank " + line.rank() + " got a wrong diagnosis: " + line.event());
  }

  private boolean isFair(int rank, RankEvent exception) {
    boolean afterShrink = exception.place().startsWith(NamedCommunicator.SHRUNK);
    if (afterShrink) {
      return exception.kind() == Kind.RANK_FAILED
          && !exception.ranks().isEmpty()
          && exception.ranks().stream().allMatch(plan::kills);
    }
    return switch (exception.kind()) {
      case MISMATCH -> plan.fault().kind() == Fault.Kind.MISMATCH || namesRefuser(exception);
      case ERROR -> hasGivenUp(rank);
      default ->
          (!exception.ranks().isEmpty() || hasLostTheCreatorInInit(rank))
              && exception.ranks().stream().allMatch(named -> isGuilty(named, rank, exception));
    };
  }

  private boolean namesRefuser(RankEvent mismatch) {
    return plan.fault().kind() == Fault.Kind.REFUSAL
        && mismatch.text().matches("(?i).*rank " + plan.fault().victim() + "\\b.*");
  }

  private boolean isGuilty(int named, int accuser, RankEvent exception) {
    boolean isLost = plan.kills(named) || hasGivenUp(named);
    if (exception.kind() == Kind.RANK_FAILED) {
      return isLost
          || plan.hits(Fault.Kind.REFUSAL, named)
          || isBehindTheCut(named, accuser)
          || wasHeldUpElsewhere(named, exception);
    }
    return plan.needsTimeout()
        && (isSilent(named, accuser)
            || wasHeldUpElsewhere(named, exception)
            || (isLost && plan.fault().moment() == Moment.INIT));
  }

  /**
   * An init error may name no rank if the id's creator is lost: the id does not tell which rank
   * created it, and the creator may have had no chance to say so. A creator that was only stopped
   * gets the same error as the others when it resumes.
   */
  private boolean hasLostTheCreatorInInit(int rank) {
    return failedInInit(rank)
        && (plan.kills(plan.creator())
            || plan.hits(Fault.Kind.STOP, plan.creator())
            || plan.separates(rank, plan.creator()));
  }

  /**
   * A rank that is cut off from the bootstrap server fails its init, so ranks on its own side of
   * the partition may name it too.
   */
  private boolean isBehindTheCut(int named, int accuser) {
    return plan.fault().kind().cutsOff()
        && (plan.separates(named, accuser)
            || (failedInInit(named) && plan.separates(named, plan.creator())));
  }

  private boolean failedInInit(int rank) {
    return plan.fault().moment() == Moment.INIT && !log.has(rank, Kind.SHRINKING);
  }

  private boolean hasGivenUp(int rank) {
    return plan.hits(Fault.Kind.ABORT, rank) || plan.hits(Fault.Kind.INTERRUPT, rank);
  }

  /**
   * A stopped rank must name itself too, unless it resumes in an init that all others have left.
   */
  private boolean isSilent(int named, int accuser) {
    return plan.fault().kind() == Fault.Kind.STOP
        ? named == plan.fault().victim()
            || (accuser == plan.fault().victim() && failedInInit(named))
        : plan.separates(named, accuser);
  }

  /**
   * A rank that hits the fault in one communicator is late in its other communicators, and then
   * aborts them.
   */
  private boolean wasHeldUpElsewhere(int named, RankEvent exception) {
    return log.firstException(named)
        .filter(own -> !own.place().equals(exception.place()))
        .isPresent();
  }
}
