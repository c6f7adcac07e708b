package io.jccl.cli.flight;

import static java.util.Comparator.comparingLong;

import io.jccl.cli.flight.RecordedCall.Series;
import java.util.List;
import java.util.Optional;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.stream.Stream;

/**
 * Who waited for whom: a rank in an open call waits for all who had not begun their part in it.
 * With collectives there are quadratically many such pairs, so they are never listed. Whoever waits
 * in one waits for the rank that is furthest behind.
 */
final class WaitForGraph {
  private final CommunicatorRecords records;

  /** The ranks whose place in the collectives is known, the furthest behind first. */
  private final List<FlightRecord> byProgress;

  /** The open calls in which a rank waited, the earliest first. */
  private final SortedMap<Integer, List<RecordedCall>> waits = new TreeMap<>();

  WaitForGraph(CommunicatorRecords records) {
    this.records = records;
    byProgress =
        records.records().stream()
            .filter(record -> record.isWhole() || record.reach().containsKey(Series.COLLECTIVES))
            .sorted(comparingLong(record -> record.reach().getOrDefault(Series.COLLECTIVES, -1L)))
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
        .filter(other -> other.hasMissed(call, caller))
        .isPresent();
  }

  boolean isWaiting(int rank) {
    return waits.containsKey(rank);
  }

  /** The ranks that were waited for, and that waited for nobody. */
  List<Integer> latecomers() {
    List<RecordedCall> calls = waits.values().stream().flatMap(List::stream).toList();
    Stream<Integer> behind =
        calls.stream()
            .filter(RecordedCall::isCollective)
            .max(comparingLong(RecordedCall::number))
            .stream()
            .flatMap(
                last ->
                    byProgress.stream().filter(record -> record.hasMissed(last, RecordedCall.ALL)))
            .map(FlightRecord::rank);
    return Stream.concat(
            behind, calls.stream().filter(c -> !c.isCollective()).map(RecordedCall::peer))
        .filter(rank -> !isWaiting(rank))
        .distinct()
        .sorted()
        .toList();
  }

  /** Ranks that waited for each other in a circle, in words. */
  Optional<String> circle() {
    return WaitCycleFinder.among(waits, byProgress);
  }
}
