package io.jccl.cli.flight;

import static java.util.Comparator.comparingLong;

import io.jccl.cli.flight.RecordedCall.Series;
import java.util.List;
import java.util.Optional;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.stream.Stream;

/**
 * Determines which rank waited for which. A rank in an open call waits for every rank that has not
 * started the matching call. For collectives that is a quadratic number of edges, so they are never
 * listed: a rank in a collective is treated as waiting for the rank that is furthest behind.
 */
final class WaitForGraph {
  private final CommunicatorRecords records;

  /**
   * The records that show a rank's progress in the collectives, the rank that is furthest behind
   * first.
   */
  private final List<FlightRecord> byProgress;

  /** For each rank, the open calls in which it waited for another rank, earliest first. */
  private final SortedMap<Integer, List<RecordedCall>> waits = new TreeMap<>();

  WaitForGraph(CommunicatorRecords records) {
    this.records = records;
    byProgress =
        records.records().stream()
            .filter(
                record ->
                    record.isComplete() || record.lastSequences().containsKey(Series.COLLECTIVES))
            .sorted(
                comparingLong(
                    record -> record.lastSequences().getOrDefault(Series.COLLECTIVES, -1L)))
            .toList();
    for (FlightRecord record : records.records()) {
      List<RecordedCall> calls =
          record.openCalls().stream().filter(call -> isMissed(call, record.rank())).toList();
      if (!calls.isEmpty()) {
        waits.put(record.rank(), calls);
      }
    }
  }

  private boolean isMissed(RecordedCall call, int caller) {
    return (call.isCollective()
            ? Optional.of(byProgress.getFirst())
            : records.recordOf(call.peer()))
        .filter(other -> other.hasNotStarted(call, caller))
        .isPresent();
  }

  boolean isWaiting(int rank) {
    return waits.containsKey(rank);
  }

  /** Returns the ranks that others waited for, and that were not waiting themselves. */
  List<Integer> stragglers() {
    List<RecordedCall> calls = waits.values().stream().flatMap(List::stream).toList();
    Stream<Integer> behind =
        calls.stream()
            .filter(RecordedCall::isCollective)
            .max(comparingLong(RecordedCall::sequence))
            .stream()
            .flatMap(
                last ->
                    byProgress.stream()
                        .filter(record -> record.hasNotStarted(last, RecordedCall.ALL)))
            .map(FlightRecord::rank);
    return Stream.concat(
            behind, calls.stream().filter(c -> !c.isCollective()).map(RecordedCall::peer))
        .filter(rank -> !isWaiting(rank))
        .distinct()
        .sorted()
        .toList();
  }

  /** Describes a cycle of ranks that waited for each other, if there is one. */
  Optional<String> cycle() {
    return WaitCycleFinder.find(waits, byProgress);
  }
}
