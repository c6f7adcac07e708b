package io.jccl.cli.flight;

import static java.util.Comparator.comparing;
import static java.util.stream.Collectors.joining;

import io.jccl.cli.text.RankNames;
import java.util.List;
import java.util.Optional;
import java.util.function.BiPredicate;
import java.util.stream.Stream;

/** Describes what the records show about a rank that is suspected of causing a failure. */
record SuspectRank(int rank, CommunicatorRecords communicator, ProcessIndex processes) {
  /** Another rank's open call that involves the suspect. */
  private record PeerCall(int caller, RecordedCall call, boolean isMissed) {}

  boolean wasObservedAs(String state) {
    return communicator
        .recordOf(rank)
        .filter(record -> state.equals(record.observedState()))
        .isPresent();
  }

  /**
   * Whether the rank was stopped or unreachable. If the time-out's status poll does not say, the
   * rank counts as silent if a local peer saw it stopped, or if it held up the other ranks although
   * it had started all matching calls.
   */
  boolean wasSilent() {
    if (wasFound(RecordedFailure::foundSilent)) {
      return true;
    }
    if (wasFound(RecordedFailure::foundLate)) {
      return false;
    }
    boolean wasInCall =
        communicator.recordOf(rank).filter(r -> !r.openCalls().isEmpty()).isPresent();
    return wasObservedAs("stopped")
        || (wasInCall && peerCalls().stream().noneMatch(PeerCall::isMissed));
  }

  /**
   * Whether the rank wrote its own record after arriving too late. Such a record shows calls made
   * after the failure.
   */
  boolean wroteRecordAfterArriving() {
    return wasFound(RecordedFailure::foundIdle)
        && communicator.recordOf(rank).filter(record -> record.observedState() == null).isPresent();
  }

  private boolean wasFound(BiPredicate<RecordedFailure, Integer> finding) {
    return communicator.firstFailure().filter(first -> finding.test(first, rank)).isPresent();
  }

  /** Returns another communicator of the rank's process that failed before this one. */
  Optional<CommunicatorRecords> earlierFailure() {
    return concurrentCommunicators()
        .filter(other -> other.failedAt().isBefore(communicator.failedAt()))
        .findFirst();
  }

  /** Describes which call the rank was in, and which call the other ranks needed it for. */
  String describe() {
    String who =
        "Rank " + rank + communicator.processOf(rank).map(at -> " (" + at + ")").orElse("");
    return Stream.of(
            Optional.of(who + " " + describeProgress()),
            describeAwaitedCall(),
            describeOtherCommunicator())
        .flatMap(Optional::stream)
        .collect(joining(". ", "", "."));
  }

  private String describeProgress() {
    return wroteRecordAfterArriving()
        ? communicator
            .firstFailure()
            .flatMap(first -> first.statusOf(rank))
            .orElseThrow()
            .replace("has ", "had ")
        : communicator.recordOf(rank).map(SuspectRank::describeLastCall).orElse("left no record");
  }

  private static String describeLastCall(FlightRecord record) {
    if (record.calls().isEmpty()) {
      return record.isComplete() ? "had made no call" : "left a record without its calls";
    }
    List<RecordedCall> open = record.openCalls();
    RecordedCall last = record.calls().getFirst();
    // A call on a stream returns before its kernel has run.
    return open.isEmpty()
        ? (last.isOnGpu() ? "had last made " : "had last finished ") + last
        : "was in " + open.getFirst();
  }

  /**
   * Describes the earliest call that the rank missed, or else the earliest call in which other
   * ranks waited for it.
   */
  private Optional<String> describeAwaitedCall() {
    List<PeerCall> peerCalls = peerCalls();
    return peerCalls.stream()
        .min(
            comparing((PeerCall peerCall) -> !peerCall.isMissed())
                .thenComparing(c -> c.call().sequence()))
        .map(
            first -> {
              List<Integer> callers =
                  peerCalls.stream()
                      .filter(peerCall -> peerCall.call().equals(first.call()))
                      .map(PeerCall::caller)
                      .toList();
              return first.isMissed()
                  ? "It never arrived for " + first.call() + " of " + RankNames.name(callers)
                  : "Meanwhile " + RankNames.name(callers) + " waited in " + first.call();
            });
  }

  private List<PeerCall> peerCalls() {
    Optional<FlightRecord> own = communicator.recordOf(rank);
    return communicator.records().stream()
        .filter(other -> other.rank() != rank)
        .flatMap(
            other ->
                other.openCalls().stream()
                    .filter(call -> call.involves(rank))
                    .map(
                        call ->
                            new PeerCall(
                                other.rank(),
                                call,
                                own.filter(r -> r.hasNotStarted(call, other.rank())).isPresent())))
        .toList();
  }

  /**
   * Describes the call that the rank's process had open in another communicator. A communicator in
   * which the process has several ranks is skipped, because records do not identify threads.
   */
  private Optional<String> describeOtherCommunicator() {
    for (CommunicatorRecords other : concurrentCommunicators().toList()) {
      List<FlightRecord> processRecords =
          other.recordsFrom(communicator.processOf(rank).orElseThrow());
      if (processRecords.size() == 1 && !processRecords.getFirst().openCalls().isEmpty()) {
        return Optional.of(
            "As rank %d of %s, its process %s"
                .formatted(
                    processRecords.getFirst().rank(),
                    other.name(),
                    describeLastCall(processRecords.getFirst())));
      }
    }
    return Optional.empty();
  }

  /** Returns the other communicators in which the rank's process had a rank at the time. */
  private Stream<CommunicatorRecords> concurrentCommunicators() {
    return communicator.processOf(rank).stream()
        .flatMap(origin -> processes.concurrentWith(communicator, origin));
  }
}
