package io.jccl.cli.flight;

import static java.util.Comparator.comparing;
import static java.util.stream.Collectors.joining;

import io.jccl.cli.text.RankNames;
import java.util.List;
import java.util.Optional;
import java.util.function.BiPredicate;
import java.util.stream.Stream;

/** Describes what the records show about a rank that is suspected of causing a failure. */
record SuspectRank(int rank, CommunicatorRecords flight, ProcessIndex processes) {
  /** Another rank's open call that involves the suspect. */
  private record Claim(int caller, RecordedCall call, boolean isMissed) {}

  boolean wasSeen(String state) {
    return flight.recordOf(rank).filter(record -> state.equals(record.seenAs())).isPresent();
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
    boolean wasInCall = flight.recordOf(rank).filter(r -> !r.openCalls().isEmpty()).isPresent();
    return wasSeen("stopped") || (wasInCall && claims().stream().noneMatch(Claim::isMissed));
  }

  /**
   * Whether the rank wrote its own record after arriving too late. Such a record shows calls made
   * after the failure.
   */
  boolean cameLater() {
    return wasFound(RecordedFailure::foundIdle)
        && flight.recordOf(rank).filter(record -> record.seenAs() == null).isPresent();
  }

  private boolean wasFound(BiPredicate<RecordedFailure, Integer> verdict) {
    return flight.firstFailure().filter(first -> verdict.test(first, rank)).isPresent();
  }

  /** Returns another communicator of the rank's process that failed before this one. */
  Optional<CommunicatorRecords> earlierFailure() {
    return neighbouringFlights()
        .filter(other -> other.failed().isBefore(flight.failed()))
        .findFirst();
  }

  /** Describes which call the rank was in, and which call the other ranks needed it for. */
  String whereabouts() {
    String who = "Rank " + rank + flight.originOf(rank).map(at -> " (" + at + ")").orElse("");
    return Stream.of(Optional.of(who + " " + position()), need(), engagement())
        .flatMap(Optional::stream)
        .collect(joining(". ", "", "."));
  }

  private String position() {
    return cameLater()
        ? flight
            .firstFailure()
            .flatMap(first -> first.accountOf(rank))
            .orElseThrow()
            .replace("has ", "had ")
        : flight.recordOf(rank).map(SuspectRank::positionIn).orElse("left no record");
  }

  private static String positionIn(FlightRecord record) {
    if (record.calls().isEmpty()) {
      return record.isWhole() ? "had made no call" : "left a record without its calls";
    }
    List<RecordedCall> open = record.openCalls();
    return open.isEmpty()
        ? "had last finished " + record.calls().getFirst()
        : "was in " + open.getFirst();
  }

  /**
   * Describes the earliest call that the rank missed, or else the earliest call in which other
   * ranks waited for it.
   */
  private Optional<String> need() {
    List<Claim> claims = claims();
    return claims.stream()
        .min(comparing((Claim claim) -> !claim.isMissed()).thenComparing(c -> c.call().number()))
        .map(
            first -> {
              List<Integer> callers =
                  claims.stream()
                      .filter(claim -> claim.call().equals(first.call()))
                      .map(Claim::caller)
                      .toList();
              return first.isMissed()
                  ? "It never arrived for " + first.call() + " of " + RankNames.name(callers)
                  : "Meanwhile " + RankNames.name(callers) + " waited in " + first.call();
            });
  }

  private List<Claim> claims() {
    Optional<FlightRecord> own = flight.recordOf(rank);
    return flight.records().stream()
        .filter(other -> other.rank() != rank)
        .flatMap(
            other ->
                other.openCalls().stream()
                    .filter(call -> call.involves(rank))
                    .map(
                        call ->
                            new Claim(
                                other.rank(),
                                call,
                                own.filter(r -> r.hasMissed(call, other.rank())).isPresent())))
        .toList();
  }

  /**
   * Describes the call that the rank's process had open in another communicator. A communicator in
   * which the process has several ranks is skipped, because records do not identify threads.
   */
  private Optional<String> engagement() {
    for (CommunicatorRecords other : neighbouringFlights().toList()) {
      List<FlightRecord> there = other.recordsFrom(flight.originOf(rank).orElseThrow());
      if (there.size() == 1 && !there.getFirst().openCalls().isEmpty()) {
        return Optional.of(
            "As rank %d of %s, its process %s"
                .formatted(there.getFirst().rank(), other.name(), positionIn(there.getFirst())));
      }
    }
    return Optional.empty();
  }

  /** Returns the other communicators in which the rank's process had a rank at the time. */
  private Stream<CommunicatorRecords> neighbouringFlights() {
    return flight.originOf(rank).stream().flatMap(origin -> processes.beside(flight, origin));
  }
}
