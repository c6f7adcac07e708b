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

/** The flight records of one communicator, with at most one for each rank. */
final class CommunicatorRecords {
  private static final Duration CLOCK_SKEW = Duration.ofSeconds(10);

  /**
   * Orders the records of one rank by usefulness. A complete record that a local peer wrote is
   * best, because it shows a late rank as it was at the failure. The late rank writes its own
   * record only after it arrives.
   */
  private static final Comparator<FlightRecord> WORTH =
      comparing(FlightRecord::isWhole)
          .thenComparing(record -> record.isWhole() && record.seenAs() != null)
          .thenComparing(record -> record.calls().size());

  private final Heading first;
  private final SortedMap<Integer, FlightRecord> records = new TreeMap<>();
  private final List<RecordedFailure> failures = new ArrayList<>();
  private Instant failed;

  // These two fields are set after all records have been added.
  private Optional<RecordedFailure> firstFailure = Optional.empty();
  private Map<RankProcess, List<FlightRecord>> byOrigin = Map.of();

  private CommunicatorRecords(Heading first) {
    this.first = first;
    failed = first.written();
  }

  /** Groups records by communicator, and sorts the communicators by time of failure. */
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

  /**
   * Whether a record belongs to this communicator. The name is not enough: a job that is rerun with
   * the same secret and job name gives its communicators the same names.
   */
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

  /** Returns the records in rank order. */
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

  /** Returns the failures in time order, as far as the machines' clocks agree. */
  List<RecordedFailure> failures() {
    return failures.stream().sorted(comparing(RecordedFailure::time)).toList();
  }

  /**
   * Returns the earliest failure that has details. If that only reports another rank's failure, the
   * other rank's own failure is returned when it was recorded.
   */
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

  /** Returns a rank's process, from the rank's record or from a record that blames the rank. */
  Optional<RankProcess> originOf(int rank) {
    return recordOf(rank)
        .map(record -> record.heading().origin())
        .or(
            () ->
                failures.stream()
                    .flatMap(failure -> Optional.ofNullable(failure.blamed().get(rank)).stream())
                    .findFirst());
  }

  /** Returns the records of one process's ranks. */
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
