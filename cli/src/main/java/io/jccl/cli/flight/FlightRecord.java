package io.jccl.cli.flight;

import static java.util.stream.Collectors.toMap;

import io.jccl.cli.flight.RecordedCall.Series;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * One rank's flight record, which may be incomplete.
 *
 * @param seenAs the state in which a local peer found the rank, if that peer wrote the record; null
 *     if the rank wrote it itself
 * @param failure the writer's exception; null if that part is missing
 * @param calls the recorded calls, latest first
 * @param reach the highest sequence number in each series of those calls
 * @param isWhole false if the record is truncated or has lost lines
 */
record FlightRecord(
    Heading heading,
    @Nullable String seenAs,
    @Nullable RecordedFailure failure,
    List<RecordedCall> calls,
    Map<Series, Long> reach,
    boolean isWhole) {

  /**
   * Identifies the record's rank, and says when its communicator was created and when it failed.
   */
  record Heading(
      String communicator,
      int rank,
      int size,
      RankProcess origin,
      Instant started,
      Instant written) {}

  FlightRecord(
      Heading heading,
      @Nullable String seenAs,
      @Nullable RecordedFailure failure,
      List<RecordedCall> calls,
      boolean isWhole) {
    this(
        heading,
        seenAs,
        failure,
        calls,
        calls.stream().collect(toMap(RecordedCall::series, RecordedCall::number, Math::max)),
        isWhole);
  }

  int rank() {
    return heading.rank();
  }

  /** Returns the calls that had not finished, earliest first. */
  List<RecordedCall> openCalls() {
    return calls.reversed().stream().filter(RecordedCall::isOpen).toList();
  }

  /** Whether this rank had certainly not started the call that matches another rank's call. */
  boolean hasMissed(RecordedCall call, int caller) {
    Long reached = reach.get(call.counterpart(caller));
    return reached == null ? isWhole : reached < call.number();
  }
}
