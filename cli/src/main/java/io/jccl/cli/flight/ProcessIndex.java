package io.jccl.cli.flight;

import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;
import java.util.stream.Stream;

/** Maps each process to the communicators in which it had a rank. */
final class ProcessIndex {
  /**
   * Only this many communicators are examined, because a process's earliest failures explain its
   * later ones.
   */
  private static final int MOST_LOOKED_AT = 64;

  private final Map<RankProcess, NavigableMap<Instant, List<CommunicatorRecords>>> byFailure =
      new HashMap<>();

  ProcessIndex(List<CommunicatorRecords> recordses) {
    for (CommunicatorRecords records : recordses) {
      records.records().stream()
          .map(record -> record.heading().origin())
          .distinct()
          .map(origin -> byFailure.computeIfAbsent(origin, _ -> new TreeMap<>()))
          .forEach(
              own -> own.computeIfAbsent(records.failed(), _ -> new ArrayList<>()).add(records));
    }
  }

  /**
   * Returns the process's other communicators that were open at the same time as this one, in order
   * of failure.
   */
  Stream<CommunicatorRecords> beside(CommunicatorRecords records, RankProcess origin) {
    // Streaming the values of a tail map would first count them, which takes linear time.
    NavigableMap<Instant, List<CommunicatorRecords>> own =
        byFailure.getOrDefault(origin, new TreeMap<>());
    return Stream.iterate(
            own.ceilingEntry(records.started()),
            at -> at != null,
            at -> own.higherEntry(at.getKey()))
        .flatMap(at -> at.getValue().stream())
        .limit(MOST_LOOKED_AT)
        .filter(other -> !other.equals(records) && !other.started().isAfter(records.failed()));
  }
}
