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
  private static final int MAX_VARIANTS = 6;

  /** Identifies one rank's side of a send and receive pair. */
  private record TransferEnd(int rank, Series series, long number) {}

  private MismatchFinder() {}

  /** Describes the first mismatch, if there is one. */
  static Optional<String> find(CommunicatorRecords records) {
    return amongCollectives(records).or(() -> amongTransfers(records));
  }

  private static Optional<String> amongCollectives(CommunicatorRecords records) {
    SortedMap<Long, Map<String, List<Integer>>> callers = new TreeMap<>();
    for (FlightRecord record : records.records()) {
      for (RecordedCall call : record.calls()) {
        if (call.isCollective()) {
          callers
              .computeIfAbsent(call.sequence(), _ -> new LinkedHashMap<>())
              .computeIfAbsent(call.signature(), _ -> new ArrayList<>())
              .add(record.rank());
        }
      }
    }
    return callers.entrySet().stream()
        .filter(number -> number.getValue().size() > 1)
        .findFirst()
        .map(
            number ->
                "collective #"
                    + number.getKey()
                    + " differs: "
                    + describeVariants(number.getValue()));
  }

  /**
   * Lists each variant of a call with its ranks. The smallest group comes first, because it is the
   * most likely to be wrong.
   */
  private static String describeVariants(Map<String, List<Integer>> callers) {
    return callers.entrySet().stream()
        .sorted(comparing(variant -> variant.getValue().size()))
        .limit(MAX_VARIANTS)
        .map(variant -> RankNames.name(variant.getValue()) + " made " + variant.getKey())
        .collect(joining("; ", "", callers.size() > MAX_VARIANTS ? "; and so on." : "."));
  }

  /**
   * Compares only pairs with an open call. The receiver detects a mismatch, so its call is still
   * open.
   */
  private static Optional<String> amongTransfers(CommunicatorRecords records) {
    Map<TransferEnd, RecordedCall> open = new HashMap<>();
    for (FlightRecord record : records.records()) {
      for (RecordedCall call : record.openCalls()) {
        if (!call.isCollective()) {
          open.put(
              new TransferEnd(call.peer(), call.matchingSeries(record.rank()), call.sequence()),
              call);
        }
      }
    }
    for (FlightRecord record : records.records()) {
      for (RecordedCall matching : record.calls().reversed()) {
        RecordedCall call =
            open.get(new TransferEnd(record.rank(), matching.series(), matching.sequence()));
        if (call != null && !call.arguments().equals(matching.arguments())) {
          return Optional.of(
              "the two ends of a transfer differ: rank %d made %s; rank %d made %s."
                  .formatted(matching.peer(), call, record.rank(), matching));
        }
      }
    }
    return Optional.empty();
  }
}
