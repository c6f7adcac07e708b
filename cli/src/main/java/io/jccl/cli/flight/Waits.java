package io.jccl.cli.flight;

import static java.util.Comparator.comparingLong;

import io.jccl.cli.flight.Call.Series;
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
final class Waits {
  private final Flight flight;

  /** The ranks whose place in the collectives is known, the furthest behind first. */
  private final List<FlightRecord> byProgress;

  /** The open calls in which a rank waited, the earliest first. */
  private final SortedMap<Integer, List<Call>> waits = new TreeMap<>();

  Waits(Flight flight) {
    this.flight = flight;
    byProgress =
        flight.records().stream()
            .filter(record -> record.isWhole() || record.reach().containsKey(Series.COLLECTIVES))
            .sorted(comparingLong(record -> record.reach().getOrDefault(Series.COLLECTIVES, -1L)))
            .toList();
    for (FlightRecord record : flight.records()) {
      List<Call> calls =
          record.openCalls().stream().filter(call -> isMissed(call, record.rank())).toList();
      if (!calls.isEmpty()) {
        waits.put(record.rank(), calls);
      }
    }
  }

  private boolean isMissed(Call call, int caller) {
    return (call.isCollective() ? Optional.of(byProgress.getFirst()) : flight.recordOf(call.peer()))
        .filter(other -> other.hasMissed(call, caller))
        .isPresent();
  }

  boolean isWaiting(int rank) {
    return waits.containsKey(rank);
  }

  /** The ranks that were waited for, and that waited for nobody. */
  List<Integer> latecomers() {
    List<Call> calls = waits.values().stream().flatMap(List::stream).toList();
    Stream<Integer> behind =
        calls.stream().filter(Call::isCollective).max(comparingLong(Call::number)).stream()
            .flatMap(last -> byProgress.stream().filter(record -> record.hasMissed(last, Call.ALL)))
            .map(FlightRecord::rank);
    return Stream.concat(behind, calls.stream().filter(c -> !c.isCollective()).map(Call::peer))
        .filter(rank -> !isWaiting(rank))
        .distinct()
        .sorted()
        .toList();
  }

  /** Ranks that waited for each other in a circle, in words. */
  Optional<String> circle() {
    return Circle.among(waits, byProgress);
  }
}
