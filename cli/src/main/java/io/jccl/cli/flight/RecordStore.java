package io.jccl.cli.flight;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;

/** Holds the records, and refuses more than fit in a small heap. Sizes are generous estimates. */
final class RecordStore {
  /** Some 20,000 ranks that made the same calls, or 1,000 of which no two did. */
  private static final long MOST_BYTES = 160 << 20;

  private static final int TEXT_BYTES = 150;
  private static final int REFERENCE_BYTES = 8;
  private static final int SERIES_BYTES = 100;

  /** With its place among those of the same number, when they are compared. */
  private static final int CALL_BYTES = 400;

  /** With its communicator and the findings on that. */
  private static final int RECORD_BYTES = 3000;

  private final List<FlightRecord> records = new ArrayList<>();
  private final Map<String, Optional<RecordedCall>> calls = new HashMap<>();
  private long bytes;

  /** Most ranks make the same calls, and share them here. */
  Optional<RecordedCall> call(String text, Function<String, Optional<RecordedCall>> parser) {
    spend(REFERENCE_BYTES);
    return calls.computeIfAbsent(
        text,
        _ -> {
          spend(CALL_BYTES);
          return parser.apply(keep(text));
        });
  }

  String keep(String text) {
    spend(TEXT_BYTES + 2L * text.length());
    return text;
  }

  void add(FlightRecord record) {
    spend(RECORD_BYTES + (long) SERIES_BYTES * record.reach().size());
    records.add(record);
  }

  List<FlightRecord> records() {
    return records;
  }

  private void spend(long more) {
    bytes += more;
    if (bytes > MOST_BYTES) {
      throw new IllegalArgumentException(
          "the flight records need over %d MB of memory; give those of fewer communicators or ranks"
              .formatted(MOST_BYTES >> 20));
    }
  }
}
