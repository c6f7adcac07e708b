package io.jccl.cli.flight;

import static java.util.Comparator.comparing;
import static java.util.stream.Collectors.joining;

import io.jccl.cli.flight.RecordedCall.Series;
import io.jccl.cli.text.RankNames;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.SortedMap;
import java.util.TreeMap;

/** Finds calls that should match across ranks but differ. */
final class MismatchFinder {
  private static final int MOST_SIDES = 6;

  /** Identifies one rank's side of a send and receive pair. */
  private record End(int rank, Series series, long number) {}

  private MismatchFinder() {}

  /** Describes the first mismatch, if there is one. */
  static Optional<String> in(CommunicatorRecords records) {
    return amongCollectives(records).or(() -> amongTransfers(records));
  }

  private static Optional<String> amongCollectives(CommunicatorRecords records) {
    SortedMap<Long, Map<String, List<Integer>>> callers = new TreeMap<>();
    for (FlightRecord record : records.records()) {
      for (RecordedCall call : record.calls()) {
        if (call.isCollective()) {
          callers
              .computeIfAbsent(call.number(), _ -> new LinkedHashMap<>())
              .computeIfAbsent(call.signature(), _ -> new ArrayList<>())
              .add(record.rank());
        }
      }
    }
    return callers.entrySet().stream()
        .filter(number -> number.getValue().size() > 1)
        .findFirst()
        .map(number -> "collective #" + number.getKey() + " differs: " + sides(number.getValue()));
  }

  /**
   * Lists each variant of a call with its ranks. The smallest group comes first, because it is the
   * most likely to be wrong.
   */
  private static String sides(Map<String, List<Integer>> callers) {
    return callers.entrySet().stream()
        .sorted(comparing(side -> side.getValue().size()))
        .limit(MOST_SIDES)
        .map(side -> RankNames.name(side.getValue()) + " made " + side.getKey())
        .collect(joining("; ", "", callers.size() > MOST_SIDES ? "; and so on." : "."));
  }

  /**
   * Compares only pairs with an open call. The receiver detects a mismatch, so its call is still
   * open.
   */
  private static Optional<String> amongTransfers(CommunicatorRecords records) {
    Map<End, RecordedCall> open = new HashMap<>();
    for (FlightRecord record : records.records()) {
      for (RecordedCall call : record.openCalls()) {
        if (!call.isCollective()) {
          open.put(new End(call.peer(), call.counterpart(record.rank()), call.number()), call);
        }
      }
    }
    for (FlightRecord record : records.records()) {
      for (RecordedCall part : record.calls().reversed()) {
        RecordedCall call = open.get(new End(record.rank(), part.series(), part.number()));
        if (call != null && !call.arguments().equals(part.arguments())) {
          return Optional.of(
              "the two ends of a transfer differ: rank %d made %s; rank %d made %s."
                  .formatted(part.peer(), call, record.rank(), part));
        }
      }
    }
    return Optional.empty();
  }
}
