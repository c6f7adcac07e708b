package io.jccl.cli.flight;

import static java.util.Comparator.comparing;
import static java.util.stream.Collectors.groupingBy;

import io.jccl.cli.explain.RunSummary;
import io.jccl.cli.flight.FlightRecord.Header;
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
  private static final Comparator<FlightRecord> BY_USEFULNESS =
      comparing(FlightRecord::isComplete)
          .thenComparing(record -> record.isComplete() && record.observedState() != null)
          .thenComparing(record -> record.calls().size());

  private final Header firstHeading;
  private final SortedMap<Integer, FlightRecord> records = new TreeMap<>();
  private final List<RecordedFailure> failures = new ArrayList<>();
  private Instant failedAt;

  // These two fields are set after all records have been added.
  private Optional<RecordedFailure> firstFailure = Optional.empty();
  private Map<RankProcess, List<FlightRecord>> byProcess = Map.of();

  private CommunicatorRecords(Header firstHeading) {
    this.firstHeading = firstHeading;
    failedAt = firstHeading.written();
  }

  /** Groups records by communicator, and sorts the communicators by time of failure. */
  static List<CommunicatorRecords> groupByCommunicator(List<FlightRecord> records) {
    List<CommunicatorRecords> communicators = new ArrayList<>();
    Map<String, CommunicatorRecords> latest = new HashMap<>();
    for (FlightRecord record :
        records.stream().sorted(comparing(each -> each.header().started())).toList()) {
      Header heading = record.header();
      CommunicatorRecords communicator = latest.get(heading.communicator());
      if (communicator == null || !communicator.accepts(heading)) {
        communicator = new CommunicatorRecords(heading);
        communicators.add(communicator);
        latest.put(heading.communicator(), communicator);
      }
      communicator.add(record);
    }
    communicators.forEach(CommunicatorRecords::index);
    communicators.sort(comparing(CommunicatorRecords::failedAt));
    return communicators;
  }

  /**
   * Whether a record belongs to this communicator. The name is not enough: a job that is rerun with
   * the same secret and job name gives its communicators the same names.
   */
  private boolean accepts(Header heading) {
    FlightRecord sameRank = records.get(heading.rank());
    return heading.size() == size()
        && Duration.between(failedAt, heading.started()).compareTo(CLOCK_SKEW) < 0
        && (sameRank == null || sameRank.header().process().equals(heading.process()));
  }

  private void add(FlightRecord record) {
    records.merge(record.rank(), record, (a, b) -> BY_USEFULNESS.compare(a, b) < 0 ? b : a);
    if (record.failure() != null) {
      failures.add(record.failure());
    }
    if (record.header().written().isBefore(failedAt)) {
      failedAt = record.header().written();
    }
  }

  private void index() {
    firstFailure = firstOf(failures());
    byProcess = records().stream().collect(groupingBy(record -> record.header().process()));
  }

  String name() {
    return firstHeading.communicator();
  }

  int size() {
    return firstHeading.size();
  }

  Instant startedAt() {
    return firstHeading.started();
  }

  Instant failedAt() {
    return failedAt;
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
    return RankNames.complement(recorded, size());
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
        all.stream()
            .min(comparing(RecordedFailure::lacksDetails).thenComparing(RecordedFailure::time));
    return earliest
        .filter(RecordedFailure::isPeerFailure)
        .flatMap(
            report ->
                all.stream()
                    .filter(
                        source -> source.isLocal() && report.blamed().containsKey(source.rank()))
                    .findFirst())
        .or(() -> earliest);
  }

  /** Returns a rank's process, from the rank's record or from a record that blames the rank. */
  Optional<RankProcess> processOf(int rank) {
    return recordOf(rank)
        .map(record -> record.header().process())
        .or(
            () ->
                failures.stream()
                    .flatMap(failure -> Optional.ofNullable(failure.blamed().get(rank)).stream())
                    .findFirst());
  }

  /** Returns the records of one process's ranks. */
  List<FlightRecord> recordsFrom(RankProcess process) {
    return byProcess.getOrDefault(process, List.of());
  }

  RunSummary summary() {
    String title =
        "Communicator %s of %s failed at %s; there are records of %d."
            .formatted(name(), RankNames.count(size()), failedAt, records.size());
    return new RunSummary(title, size());
  }
}
