package io.jccl.cli.flight;

import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;
import java.util.stream.Stream;

/** The communicators in which each process had a rank. */
final class ProcessIndex {
  /** It is the first failures of a process that explain its later ones. */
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

  /** A process's others that were open along with this one, the first to fail coming first. */
  Stream<CommunicatorRecords> beside(CommunicatorRecords records, RankProcess origin) {
    // The stream of a tail map's values would count them first.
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
