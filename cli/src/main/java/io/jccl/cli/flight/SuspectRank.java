package io.jccl.cli.flight;

import static java.util.Comparator.comparing;
import static java.util.stream.Collectors.joining;

import io.jccl.cli.text.RankNames;
import java.util.List;
import java.util.Optional;
import java.util.function.BiPredicate;
import java.util.stream.Stream;

/** A rank with which a failure began, and what the records say of it. */
record SuspectRank(int rank, CommunicatorRecords flight, ProcessIndex processes) {
  /** Another rank's open call, in which this one has a part. */
  private record Claim(int caller, RecordedCall call, boolean isMissed) {}

  boolean wasSeen(String state) {
    return flight.recordOf(rank).filter(record -> state.equals(record.seenAs())).isPresent();
  }

  /**
   * Whether it was stopped or cut off. Where the time-out's census does not tell, it was if it held
   * up the others though it had begun its part in their calls.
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
   * Whether its record is one that it wrote after it had come too late, and so shows later calls.
   */
  boolean cameLater() {
    return wasFound(RecordedFailure::foundIdle)
        && flight.recordOf(rank).filter(record -> record.seenAs() == null).isPresent();
  }

  private boolean wasFound(BiPredicate<RecordedFailure, Integer> verdict) {
    return flight.firstFailure().filter(first -> verdict.test(first, rank)).isPresent();
  }

  /** Another communicator of its process, which had failed before this one. */
  Optional<CommunicatorRecords> earlierFailure() {
    return neighbouringFlights()
        .filter(other -> other.failed().isBefore(flight.failed()))
        .findFirst();
  }

  /** Where it was, and where it was needed. */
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

  /** The earliest call that it missed, or else the earliest in which the others were. */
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

  /** What its process did in another communicator. Threads cannot be told apart, so have none. */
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

  /** The other communicators in which its process had a rank at the time. */
  private Stream<CommunicatorRecords> neighbouringFlights() {
    return flight.originOf(rank).stream().flatMap(origin -> processes.beside(flight, origin));
  }
}
