package io.jccl.diagnosis;

import io.jccl.JcclException;
import io.jccl.call.CallKind;
import io.jccl.call.CallRecord;
import io.jccl.settings.Version;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.util.List;

/**
 * Formats a flight record, as docs/diagnosis.md describes it. The most important lines come first,
 * so that a truncated record is still useful.
 *
 * <p>Later releases must be able to read what this one writes. A line or a field may be added. Any
 * other change, including to a word that comes from an enum, needs a new {@link #VERSION}.
 *
 * <p>This code runs once, cold, while a caller waits for its exception, so it avoids {@code
 * String.format} and {@code DateTimeFormatter}.
 */
public final class FlightRecordFormatter {
  public static final int VERSION = 1;

  static final String TITLE = "jccl flight record";

  private final StringBuilder text = new StringBuilder();

  FlightRecordFormatter(
      String communicator, int size, RankProcess subject, long startedMillis, long nowMillis) {
    line(TITLE, VERSION);
    line("communicator", communicator);
    line("rank", subject.rank() + " of " + size);
    line("host", subject.host());
    line("pid", subject.pid());
    line("started", time(startedMillis));
    line("written", time(nowMillis));
    line("version", Version.TEXT);
  }

  /**
   * Adds the line that says which local peer wrote this record, and in what state it found the
   * record's rank.
   */
  FlightRecordFormatter witness(int rank, String state) {
    line("witness", rank + " state=" + state);
    return this;
  }

  FlightRecordFormatter error(JcclException error, List<RankProcess> blamed) {
    line("error", error.getClass().getSimpleName());
    for (RankProcess process : blamed) {
      line("blames", process.rank() + " pid=" + process.pid() + " host=" + process.host());
    }
    line("text", String.valueOf(error.getMessage()).replace('\n', ' ').replace('\r', ' '));
    return this;
  }

  /** Ends the record with these calls, which are given oldest first, and returns its text. */
  String calls(List<CallRecord> callRecords) {
    line("calls", callRecords.size());
    for (int i = callRecords.size() - 1; i >= 0; i--) {
      call(callRecords.get(i));
    }
    return text.append("end\n").toString();
  }

  private void call(CallRecord callRecord) {
    CallKind kind = callRecord.kind();
    text.append("call ").append(kind).append(' ').append(callRecord.number());
    if (kind.isTransfer()) {
      text.append(" peer=").append(callRecord.peer());
    }
    if (kind != CallKind.BARRIER && kind != CallKind.ALL_TO_ALL_UNEVEN) {
      text.append(" count=").append(callRecord.count());
    }
    if (kind != CallKind.BARRIER) {
      text.append(" type=").append(callRecord.type());
    }
    if (kind.reduces()) {
      text.append(" op=").append(callRecord.op());
    }
    if (kind.hasRoot()) {
      text.append(" root=").append(callRecord.peer());
    }
    text.append(callRecord.onGpu() ? " memory=gpu" : "")
        .append(callRecord.done() ? " done\n" : " open\n");
  }

  private void line(String key, Object value) {
    text.append(key).append(' ').append(value).append('\n');
  }

  private static String time(long millis) {
    int nanos = (int) (millis % 1000) * 1_000_000;
    return LocalDateTime.ofEpochSecond(millis / 1000, nanos, ZoneOffset.UTC) + "Z";
  }
}
