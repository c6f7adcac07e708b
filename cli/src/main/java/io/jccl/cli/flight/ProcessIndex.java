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
  private static final int MAX_EXAMINED = 64;

  private final Map<RankProcess, NavigableMap<Instant, List<CommunicatorRecords>>> byFailureTime =
      new HashMap<>();

  ProcessIndex(List<CommunicatorRecords> communicators) {
    for (CommunicatorRecords records : communicators) {
      records.records().stream()
          .map(record -> record.header().process())
          .distinct()
          .map(process -> byFailureTime.computeIfAbsent(process, _ -> new TreeMap<>()))
          .forEach(
              own -> own.computeIfAbsent(records.failedAt(), _ -> new ArrayList<>()).add(records));
    }
  }

  /**
   * Returns the process's other communicators that were open at the same time as this one, in order
   * of failure.
   */
  Stream<CommunicatorRecords> concurrentWith(CommunicatorRecords records, RankProcess process) {
    // Streaming the values of a tail map would first count them, which takes linear time.
    NavigableMap<Instant, List<CommunicatorRecords>> own =
        byFailureTime.getOrDefault(process, new TreeMap<>());
    return Stream.iterate(
            own.ceilingEntry(records.startedAt()),
            entry -> entry != null,
            entry -> own.higherEntry(entry.getKey()))
        .flatMap(entry -> entry.getValue().stream())
        .limit(MAX_EXAMINED)
        .filter(other -> !other.equals(records) && !other.startedAt().isAfter(records.failedAt()));
  }
}
