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
 * @param observedState the state in which a local peer found the rank, if that peer wrote the
 *     record; null if the rank wrote it itself
 * @param failure the writer's exception; null if that part is missing
 * @param calls the recorded calls, latest first
 * @param lastSequences the highest sequence number in each series of those calls
 * @param isComplete false if the record is truncated or has lost lines
 */
record FlightRecord(
    Header header,
    @Nullable String observedState,
    @Nullable RecordedFailure failure,
    List<RecordedCall> calls,
    Map<Series, Long> lastSequences,
    boolean isComplete) {

  /**
   * Identifies the record's rank, and says when its communicator was created and when it failed.
   */
  record Header(
      String communicator,
      int rank,
      int size,
      RankProcess process,
      Instant started,
      Instant written) {}

  FlightRecord(
      Header header,
      @Nullable String observedState,
      @Nullable RecordedFailure failure,
      List<RecordedCall> calls,
      boolean isComplete) {
    this(
        header,
        observedState,
        failure,
        calls,
        calls.stream().collect(toMap(RecordedCall::series, RecordedCall::sequence, Math::max)),
        isComplete);
  }

  int rank() {
    return header.rank();
  }

  /** Returns the calls that had not finished, earliest first. */
  List<RecordedCall> openCalls() {
    return calls.reversed().stream().filter(RecordedCall::isOpen).toList();
  }

  /** Whether this rank had certainly not started the call that matches another rank's call. */
  boolean hasNotStarted(RecordedCall call, int caller) {
    Long lastSequence = lastSequences.get(call.matchingSeries(caller));
    return lastSequence == null ? isComplete : lastSequence < call.sequence();
  }
}
