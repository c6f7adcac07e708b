package io.jccl.cli.flight;

import static java.util.stream.Collectors.toMap;

import io.jccl.cli.flight.RecordedCall.Series;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * What is left of one rank's record.
 *
 * @param seenAs null if the rank wrote it; else a neighbour did, who found it in this state
 * @param failure the writer's; null if it was cut off
 * @param calls the latest first
 * @param reach the highest number in each series of those calls
 * @param isWhole false if it was cut short or has lost lines
 */
record FlightRecord(
    Heading heading,
    @Nullable String seenAs,
    @Nullable RecordedFailure failure,
    List<RecordedCall> calls,
    Map<Series, Long> reach,
    boolean isWhole) {

  /** Whose record it is, and when that rank's communicator began and failed. */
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

  /** The calls that had not finished, the earliest first. */
  List<RecordedCall> openCalls() {
    return calls.reversed().stream().filter(RecordedCall::isOpen).toList();
  }

  /** Whether this rank had surely not begun its part in another's call. */
  boolean hasMissed(RecordedCall call, int caller) {
    Long reached = reach.get(call.counterpart(caller));
    return reached == null ? isWhole : reached < call.number();
  }
}
