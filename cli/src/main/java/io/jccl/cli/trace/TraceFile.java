package io.jccl.cli.trace;

import static io.jccl.trace.TraceFormat.WORD;
import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.jccl.call.CallRecord;
import io.jccl.cli.text.Printable;
import io.jccl.cli.trace.TracedCall.Outcome;
import io.jccl.trace.Span.IssueMode;
import io.jccl.trace.TraceFormat;
import io.jccl.trace.TraceHeader;
import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Reads the trace file of one rank. The header is read immediately, and the calls only by {@link
 * #load}.
 */
final class TraceFile {
  private static final Pattern TITLE = Pattern.compile(TraceFormat.TITLE + "(\\d{1,9})\n");
  private static final int MAX_RANKS = 1 << 20;
  private static final List<IssueMode> CALL_MODES = List.of(IssueMode.values());

  private final Path path;
  private final TraceHeader header;
  private final List<TracedCall> calls = new ArrayList<>();
  private long totalCalls;

  TraceFile(Path path) {
    this.path = path;
    byte[] start = read(TraceFormat.RECORDS_OFFSET);
    Matcher title = TITLE.matcher(new String(start, ISO_8859_1));
    if (!title.lookingAt()) {
      throw invalidFile("is not a trace file; expected one that a job wrote in JCCL_TRACE_DIR");
    }
    if (Integer.parseInt(title.group(1)) != TraceFormat.VERSION) {
      throw invalidFile(
          "has version %s; this jccl reads version %d"
              .formatted(title.group(1), TraceFormat.VERSION));
    }
    try {
      DataInputStream in = new DataInputStream(new ByteArrayInputStream(start));
      in.skipNBytes(title.end());
      header = TraceHeader.readFrom(in);
    } catch (IOException e) {
      throw invalidFile("has a truncated or damaged header");
    }
    if (header.rank() < 0 || header.rank() >= header.size() || header.size() > MAX_RANKS) {
      throw invalidFile("is damaged: it claims rank " + header.rank() + " of " + header.size());
    }
  }

  Path path() {
    return path;
  }

  TraceHeader header() {
    return header;
  }

  /** Returns the loaded calls, in the order in which they were made. */
  List<TracedCall> calls() {
    return calls;
  }

  /** Returns how many calls the rank made, including those that were overwritten or not loaded. */
  long totalCalls() {
    return totalCalls;
  }

  /** Loads up to {@code limit} of the latest calls. */
  void load(int limit) {
    MemorySegment bytes = MemorySegment.ofArray(read(TraceFormat.FILE_BYTES + 1));
    if (bytes.byteSize() != TraceFormat.FILE_BYTES) {
      throw invalidFile(
          "is truncated or has been modified; expected " + TraceFormat.FILE_BYTES + " bytes");
    }
    for (int index = 1; index <= TraceFormat.MAX_RECORDS; index++) {
      totalCalls = Math.max(totalCalls, word(bytes, index, TraceFormat.NUMBER));
    }
    for (long age = Math.min(totalCalls, Math.min(limit, TraceFormat.MAX_RECORDS)) - 1;
        age >= 0;
        age--) {
      // An entry with another index was being written when the rank died or the file was read.
      if (word(bytes, totalCalls - age, TraceFormat.NUMBER) == totalCalls - age) {
        calls.add(call(bytes, totalCalls - age));
      }
    }
  }

  private TracedCall call(MemorySegment bytes, long index) {
    long start = word(bytes, index, TraceFormat.START);
    long outcomeWord = word(bytes, index, TraceFormat.OUTCOME);
    Outcome outcome =
        outcomeWord == index
            ? Outcome.DONE
            : outcomeWord == -index ? Outcome.FAILED : Outcome.UNFINISHED;
    long end = outcome == Outcome.UNFINISHED ? start : word(bytes, index, TraceFormat.END);
    long caller = word(bytes, index, TraceFormat.CALLER);
    byte[] recordBytes =
        ByteBuffer.allocate(2 * Long.BYTES + 1)
            .putLong(word(bytes, index, TraceFormat.SIGNATURE))
            .putLong(word(bytes, index, TraceFormat.COUNT))
            .array();
    try {
      return new TracedCall(
          this,
          CallRecord.readFrom(new DataInputStream(new ByteArrayInputStream(recordBytes))),
          word(bytes, index, TraceFormat.CALL_BYTES),
          caller >>> 8,
          CALL_MODES.get((int) (caller & 255)),
          start,
          Math.max(start, end),
          outcome);
    } catch (IOException | IndexOutOfBoundsException e) {
      throw invalidFile("is damaged at call " + index);
    }
  }

  private static long word(MemorySegment bytes, long index, int field) {
    return bytes.get(WORD, TraceFormat.recordOffset(index) + field);
  }

  private byte[] read(int limit) {
    try (InputStream in = Files.newInputStream(path)) {
      return in.readNBytes(limit);
    } catch (IOException e) {
      throw invalidFile(Files.exists(path) ? "cannot be read" : "does not exist");
    }
  }

  private IllegalArgumentException invalidFile(String problem) {
    return new IllegalArgumentException(Printable.of(path + " " + problem));
  }
}
