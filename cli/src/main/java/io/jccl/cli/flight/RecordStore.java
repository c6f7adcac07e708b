package io.jccl.cli.flight;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;

/**
 * Holds the parsed records, and throws once they would overflow a small heap. The sizes are
 * generous estimates.
 */
final class RecordStore {
  /**
   * Enough for about 20,000 ranks that made the same calls, or 1,000 ranks whose calls all differ.
   */
  private static final long MAX_BYTES = 160 << 20;

  private static final int TEXT_BYTES = 150;
  private static final int REFERENCE_BYTES = 8;
  private static final int SERIES_BYTES = 100;

  /** The cost of a call, including its entry in the table that {@link MismatchFinder} builds. */
  private static final int CALL_BYTES = 400;

  /** The cost of a record, including its communicator and the findings about it. */
  private static final int RECORD_BYTES = 3000;

  private final List<FlightRecord> records = new ArrayList<>();
  private final Map<String, Optional<RecordedCall>> calls = new HashMap<>();
  private long bytes;

  /** Parses and interns a call, since most ranks make the same calls. */
  Optional<RecordedCall> internCall(String text, Function<String, Optional<RecordedCall>> parser) {
    charge(REFERENCE_BYTES);
    return calls.computeIfAbsent(
        text,
        _ -> {
          charge(CALL_BYTES);
          return parser.apply(retain(text));
        });
  }

  String retain(String text) {
    charge(TEXT_BYTES + 2L * text.length());
    return text;
  }

  void add(FlightRecord record) {
    charge(RECORD_BYTES + (long) SERIES_BYTES * record.lastSequences().size());
    records.add(record);
  }

  List<FlightRecord> records() {
    return records;
  }

  private void charge(long more) {
    bytes += more;
    if (bytes > MAX_BYTES) {
      throw new IllegalArgumentException(
          "the flight records need over %d MB of memory; give those of fewer communicators or ranks"
              .formatted(MAX_BYTES >> 20));
    }
  }
}
