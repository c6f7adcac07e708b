package io.jccl.cli.flight;

import static java.util.Comparator.comparing;
import static java.util.stream.Collectors.groupingBy;

import io.jccl.cli.explain.RunSummary;
import io.jccl.cli.flight.FlightRecord.Heading;
import io.jccl.cli.text.RankNames;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.SortedMap;
import java.util.TreeMap;

/** The records of one communicator, with at most one for each rank. */
final class CommunicatorRecords {
  private static final Duration CLOCK_SKEW = Duration.ofSeconds(10);

  /** A neighbour saw a late rank as it was at the failure. The rank itself wrote once it came. */
  private static final Comparator<FlightRecord> WORTH =
      comparing(FlightRecord::isWhole)
          .thenComparing(record -> record.isWhole() && record.seenAs() != null)
          .thenComparing(record -> record.calls().size());

  private final Heading first;
  private final SortedMap<Integer, FlightRecord> records = new TreeMap<>();
  private final List<RecordedFailure> failures = new ArrayList<>();
  private Instant failed;

  // These two are set once all records are in.
  private Optional<RecordedFailure> firstFailure = Optional.empty();
  private Map<RankProcess, List<FlightRecord>> byOrigin = Map.of();

  private CommunicatorRecords(Heading first) {
    this.first = first;
    failed = first.written();
  }

  /** Sorts records into their communicators, the one that failed first coming first. */
  static List<CommunicatorRecords> merge(List<FlightRecord> records) {
    List<CommunicatorRecords> recordses = new ArrayList<>();
    Map<String, CommunicatorRecords> latest = new HashMap<>();
    for (FlightRecord record :
        records.stream().sorted(comparing(each -> each.heading().started())).toList()) {
      Heading heading = record.heading();
      CommunicatorRecords flight = latest.get(heading.communicator());
      if (flight == null || !flight.admits(heading)) {
        flight = new CommunicatorRecords(heading);
        recordses.add(flight);
        latest.put(heading.communicator(), flight);
      }
      flight.add(record);
    }
    recordses.forEach(CommunicatorRecords::index);
    recordses.sort(comparing(CommunicatorRecords::failed));
    return recordses;
  }

  /** A job that is run again with the same secret and name has the same communicators' names. */
  private boolean admits(Heading heading) {
    FlightRecord twin = records.get(heading.rank());
    return heading.size() == size()
        && Duration.between(failed, heading.started()).compareTo(CLOCK_SKEW) < 0
        && (twin == null || twin.heading().origin().equals(heading.origin()));
  }

  private void add(FlightRecord record) {
    records.merge(record.rank(), record, (a, b) -> WORTH.compare(a, b) < 0 ? b : a);
    if (record.failure() != null) {
      failures.add(record.failure());
    }
    if (record.heading().written().isBefore(failed)) {
      failed = record.heading().written();
    }
  }

  private void index() {
    firstFailure = firstOf(failures());
    byOrigin = records().stream().collect(groupingBy(record -> record.heading().origin()));
  }

  String name() {
    return first.communicator();
  }

  int size() {
    return first.size();
  }

  Instant started() {
    return first.started();
  }

  Instant failed() {
    return failed;
  }

  /** By rank. */
  Collection<FlightRecord> records() {
    return records.values();
  }

  Optional<FlightRecord> recordOf(int rank) {
    return Optional.ofNullable(records.get(rank));
  }

  BitSet ranksWithoutRecord() {
    BitSet recorded = new BitSet();
    records.keySet().forEach(recorded::set);
    return RankNames.others(recorded, size());
  }

  /** The earliest first, as far as the machines' clocks agree. */
  List<RecordedFailure> failures() {
    return failures.stream().sorted(comparing(RecordedFailure::time)).toList();
  }

  /** The earliest failure that tells anything, or the one that it only passed on. */
  Optional<RecordedFailure> firstFailure() {
    return firstFailure;
  }

  private static Optional<RecordedFailure> firstOf(List<RecordedFailure> all) {
    Optional<RecordedFailure> earliest =
        all.stream().min(comparing(RecordedFailure::isBare).thenComparing(RecordedFailure::time));
    return earliest
        .filter(RecordedFailure::isSecondHand)
        .flatMap(
            report ->
                all.stream()
                    .filter(source -> source.isOwn() && report.blamed().containsKey(source.rank()))
                    .findFirst())
        .or(() -> earliest);
  }

  /** A rank's process, by its record or by one that blames it. */
  Optional<RankProcess> originOf(int rank) {
    return recordOf(rank)
        .map(record -> record.heading().origin())
        .or(
            () ->
                failures.stream()
                    .flatMap(failure -> Optional.ofNullable(failure.blamed().get(rank)).stream())
                    .findFirst());
  }

  /** The records of one process's ranks. */
  List<FlightRecord> recordsFrom(RankProcess origin) {
    return byOrigin.getOrDefault(origin, List.of());
  }

  RunSummary run() {
    String title =
        "Communicator %s of %s failed at %s; there are records of %d."
            .formatted(name(), RankNames.count(size()), failed, records.size());
    return new RunSummary(title, size());
  }
}
