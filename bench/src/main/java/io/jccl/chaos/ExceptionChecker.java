package io.jccl.chaos;

import io.jccl.chaos.Fault.Moment;
import io.jccl.chaos.RankEvent.Kind;
import java.util.stream.Stream;

/** Judges exceptions: each must be of the class that fits the fault, and name only the guilty. */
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
   * An id does not tell which rank has created it, and that one may not get to say so. If it was
   * only stopped, it wakes to the same error as the others.
   */
  private boolean hasLostTheCreatorInInit(int rank) {
    return failedInInit(rank)
        && (plan.kills(plan.creator())
            || plan.hits(Fault.Kind.STOP, plan.creator())
            || plan.separates(rank, plan.creator()));
  }

  /** A rank that is cut off from where the ranks meet leaves init, which its own side may see. */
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

  /** A rank that was stopped has itself to blame, unless it wakes to an init that all have left. */
  private boolean isSilent(int named, int accuser) {
    return plan.fault().kind() == Fault.Kind.STOP
        ? named == plan.fault().victim()
            || (accuser == plan.fault().victim() && failedInInit(named))
        : plan.separates(named, accuser);
  }

  /**
   * A rank that meets the fault in one communicator is late in its others, and then aborts them.
   */
  private boolean wasHeldUpElsewhere(int named, RankEvent exception) {
    return log.firstException(named)
        .filter(own -> !own.place().equals(exception.place()))
        .isPresent();
  }
}
