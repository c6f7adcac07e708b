package io.jccl.cli.trace;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.stream.JsonWriter;
import io.jccl.call.CallKind;
import io.jccl.cli.text.Printable;
import io.jccl.cli.trace.TracedCall.Outcome;
import io.jccl.trace.TraceHeader;
import java.io.IOException;
import java.io.InputStream;
import java.math.BigDecimal;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.BitSet;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.LongSummaryStatistics;
import java.util.PriorityQueue;
import java.util.stream.LongStream;

/**
 * Writes a job's timeline in Chrome's trace format, which Perfetto opens. A communicator appears as
 * a process. A rank appears as a thread, or as several threads if its calls overlap.
 */
final class ChromeTraceWriter {
  private static final String BEGINNING = "{\"jccl\":";
  private static final int VERSION = 1;

  private record Busy(int row, long until) {}

  private final JsonWriter out;
  private final ClockAlignment clocks;
  private final LongSummaryStatistics times;
  private int process;
  private int threads;

  private ChromeTraceWriter(JsonWriter out, JobTrace job, ClockAlignment clocks) {
    this.out = out;
    this.clocks = clocks;
    times =
        job.files().stream()
            .flatMap(file -> file.calls().stream())
            .flatMapToLong(call -> LongStream.of(clocks.start(call), clocks.end(call)))
            .summaryStatistics();
  }

  static void write(JobTrace job, ClockAlignment clocks, Path file) {
    try {
      if (Files.isRegularFile(file) && !isTimeline(file)) {
        throw new IllegalArgumentException(
            "-o (--output) is "
                + file
                + ", which exists and is not a timeline; it was not overwritten");
      }
      try (JsonWriter out = new JsonWriter(Files.newBufferedWriter(file))) {
        out.beginObject().name("jccl").value(VERSION).name("displayTimeUnit").value("ns");
        out.name("traceEvents").beginArray();
        ChromeTraceWriter writer = new ChromeTraceWriter(out, job, clocks);
        for (CommunicatorTrace communicator : job.teams()) {
          writer.team(communicator);
        }
        out.endArray().endObject();
      }
    } catch (IOException e) {
      throw new IllegalArgumentException(
          "-o (--output) is " + file + "; expected a file that can be written", e);
    }
  }

  private static boolean isTimeline(Path file) throws IOException {
    try (InputStream in = Files.newInputStream(file)) {
      return BEGINNING.startsWith(new String(in.readNBytes(BEGINNING.length()), UTF_8));
    }
  }

  private void team(CommunicatorTrace communicator) throws IOException {
    process++;
    label("process_name", 0, communicator.name());
    for (TraceFile rank : communicator.ranks()) {
      rank(rank.header(), rank.calls());
    }
  }

  /**
   * Writes one rank's calls. The slices of one thread must not overlap, so each call goes in the
   * first free row.
   */
  private void rank(TraceHeader header, List<TracedCall> calls) throws IOException {
    PriorityQueue<Busy> busy = new PriorityQueue<>(Comparator.comparingLong(Busy::until));
    BitSet taken = new BitSet();
    int rows = 1;
    for (TracedCall call : calls) {
      long start = clocks.start(call);
      long end = call.outcome() == Outcome.UNFINISHED ? times.getMax() : clocks.end(call);
      while (!busy.isEmpty() && busy.peek().until() <= start) {
        taken.clear(busy.remove().row());
      }
      int row = taken.nextClearBit(0);
      taken.set(row);
      busy.add(new Busy(row, end));
      rows = Math.max(rows, row + 1);
      slice(call, threads + 1 + row, start, end);
    }
    String name = "rank %d (%s, pid %d)".formatted(header.rank(), header.host(), header.pid());
    for (int row = 0; row < rows; row++) {
      label("thread_name", ++threads, Printable.of(name));
    }
  }

  private void slice(TracedCall call, int thread, long start, long end) throws IOException {
    CallKind kind = call.note().kind();
    String remark =
        call.outcome() != Outcome.DONE
            ? " (" + word(call.outcome()) + ")"
            : call.isEnqueued() ? " (enqueued)" : "";
    event("X", kind + remark, thread).name("cat").value(word(call.way()));
    out.name("ts").value(BigDecimal.valueOf(start - times.getMin(), 3));
    out.name("dur").value(BigDecimal.valueOf(Math.max(0, end - start), 3));
    out.name("args").beginObject().name("rank").value(call.file().header().rank());
    out.name("number").value(call.note().number()).name("bytes").value(call.bytes());
    out.name("type").value(call.note().type().name());
    if (kind.reduces()) {
      out.name("op").value(call.note().op().name());
    }
    if (kind.hasRoot() || kind.isTransfer()) {
      out.name(kind.hasRoot() ? "root" : "peer").value(call.note().peer());
    }
    out.endObject().endObject();
  }

  private void label(String what, int thread, String name) throws IOException {
    event("M", what, thread).name("args").beginObject().name("name").value(name);
    out.endObject().endObject();
  }

  private JsonWriter event(String phase, String name, int thread) throws IOException {
    out.beginObject().name("ph").value(phase).name("name").value(name);
    return out.name("pid").value(process).name("tid").value(thread);
  }

  private static String word(Enum<?> constant) {
    return constant.name().toLowerCase(Locale.ROOT);
  }
}
