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
  private static final int MOST_RANKS = 1 << 20;
  private static final List<IssueMode> WAYS = List.of(IssueMode.values());

  private final Path path;
  private final TraceHeader header;
  private final List<TracedCall> calls = new ArrayList<>();
  private long made;

  TraceFile(Path path) {
    this.path = path;
    byte[] start = read(TraceFormat.RECORDS_OFFSET);
    Matcher title = TITLE.matcher(new String(start, ISO_8859_1));
    if (!title.lookingAt()) {
      throw refusal("is not a trace file; expected one that a job wrote in JCCL_TRACE_DIR");
    }
    if (Integer.parseInt(title.group(1)) != TraceFormat.VERSION) {
      throw refusal(
          "has version %s; this jccl reads version %d"
              .formatted(title.group(1), TraceFormat.VERSION));
    }
    try {
      DataInputStream in = new DataInputStream(new ByteArrayInputStream(start));
      in.skipNBytes(title.end());
      header = TraceHeader.readFrom(in);
    } catch (IOException e) {
      throw refusal("has a truncated or damaged header");
    }
    if (header.rank() < 0 || header.rank() >= header.size() || header.size() > MOST_RANKS) {
      throw refusal("is damaged: it claims rank " + header.rank() + " of " + header.size());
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
  long made() {
    return made;
  }

  /** Loads up to {@code limit} of the latest calls. */
  void load(int most) {
    MemorySegment bytes = MemorySegment.ofArray(read(TraceFormat.FILE_BYTES + 1));
    if (bytes.byteSize() != TraceFormat.FILE_BYTES) {
      throw refusal(
          "is truncated or has been modified; expected " + TraceFormat.FILE_BYTES + " bytes");
    }
    for (int place = 1; place <= TraceFormat.MAX_RECORDS; place++) {
      made = Math.max(made, word(bytes, place, TraceFormat.NUMBER));
    }
    for (long back = Math.min(made, Math.min(most, TraceFormat.MAX_RECORDS)) - 1;
        back >= 0;
        back--) {
      // An entry with another index was being written when the rank died or the file was read.
      if (word(bytes, made - back, TraceFormat.NUMBER) == made - back) {
        calls.add(call(bytes, made - back));
      }
    }
  }

  private TracedCall call(MemorySegment bytes, long place) {
    long start = word(bytes, place, TraceFormat.START);
    long ending = word(bytes, place, TraceFormat.OUTCOME);
    Outcome outcome =
        ending == place ? Outcome.DONE : ending == -place ? Outcome.FAILED : Outcome.UNFINISHED;
    long end = outcome == Outcome.UNFINISHED ? start : word(bytes, place, TraceFormat.END);
    long caller = word(bytes, place, TraceFormat.CALLER);
    byte[] note =
        ByteBuffer.allocate(2 * Long.BYTES + 1)
            .putLong(word(bytes, place, TraceFormat.SIGNATURE))
            .putLong(word(bytes, place, TraceFormat.COUNT))
            .array();
    try {
      return new TracedCall(
          this,
          CallRecord.readFrom(new DataInputStream(new ByteArrayInputStream(note))),
          word(bytes, place, TraceFormat.CALL_BYTES),
          caller >>> 8,
          WAYS.get((int) (caller & 255)),
          start,
          Math.max(start, end),
          outcome);
    } catch (IOException | IndexOutOfBoundsException e) {
      throw refusal("is damaged at call " + place);
    }
  }

  private static long word(MemorySegment bytes, long place, int field) {
    return bytes.get(WORD, TraceFormat.recordOffset(place) + field);
  }

  private byte[] read(int most) {
    try (InputStream in = Files.newInputStream(path)) {
      return in.readNBytes(most);
    } catch (IOException e) {
      throw refusal(Files.exists(path) ? "cannot be read" : "does not exist");
    }
  }

  private IllegalArgumentException refusal(String fault) {
    return new IllegalArgumentException(Printable.of(path + " " + fault));
  }
}
