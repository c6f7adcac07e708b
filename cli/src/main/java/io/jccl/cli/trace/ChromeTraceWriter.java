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
  private static final String FILE_PREFIX = "{\"jccl\":";
  private static final int VERSION = 1;

  private record BusyRow(int row, long until) {}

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
        for (CommunicatorTrace communicator : job.communicators()) {
          writer.writeCommunicator(communicator);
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
      return FILE_PREFIX.startsWith(new String(in.readNBytes(FILE_PREFIX.length()), UTF_8));
    }
  }

  private void writeCommunicator(CommunicatorTrace communicator) throws IOException {
    process++;
    writeMetadata("process_name", 0, communicator.name());
    for (TraceFile rank : communicator.ranks()) {
      writeRank(rank.header(), rank.calls());
    }
  }

  /**
   * Writes one rank's calls. The slices of one thread must not overlap, so each call goes in the
   * first free row.
   */
  private void writeRank(TraceHeader header, List<TracedCall> calls) throws IOException {
    PriorityQueue<BusyRow> busy = new PriorityQueue<>(Comparator.comparingLong(BusyRow::until));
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
      busy.add(new BusyRow(row, end));
      rows = Math.max(rows, row + 1);
      writeSlice(call, threads + 1 + row, start, end);
    }
    String name = "rank %d (%s, pid %d)".formatted(header.rank(), header.host(), header.pid());
    for (int row = 0; row < rows; row++) {
      writeMetadata("thread_name", ++threads, Printable.of(name));
    }
  }

  private void writeSlice(TracedCall call, int thread, long start, long end) throws IOException {
    CallKind kind = call.callRecord().kind();
    String suffix =
        call.outcome() != Outcome.DONE
            ? " (" + lowerCaseName(call.outcome()) + ")"
            : call.isEnqueued() ? " (enqueued)" : "";
    beginEvent("X", kind + suffix, thread).name("cat").value(lowerCaseName(call.mode()));
    out.name("ts").value(BigDecimal.valueOf(start - times.getMin(), 3));
    out.name("dur").value(BigDecimal.valueOf(Math.max(0, end - start), 3));
    out.name("args").beginObject().name("rank").value(call.file().header().rank());
    out.name("number").value(call.callRecord().number()).name("bytes").value(call.bytes());
    out.name("type").value(call.callRecord().type().name());
    if (kind.reduces()) {
      out.name("op").value(call.callRecord().op().name());
    }
    if (kind.hasRoot() || kind.isTransfer()) {
      out.name(kind.hasRoot() ? "root" : "peer").value(call.callRecord().peer());
    }
    out.endObject().endObject();
  }

  private void writeMetadata(String what, int thread, String name) throws IOException {
    beginEvent("M", what, thread).name("args").beginObject().name("name").value(name);
    out.endObject().endObject();
  }

  private JsonWriter beginEvent(String phase, String name, int thread) throws IOException {
    out.beginObject().name("ph").value(phase).name("name").value(name);
    return out.name("pid").value(process).name("tid").value(thread);
  }

  private static String lowerCaseName(Enum<?> constant) {
    return constant.name().toLowerCase(Locale.ROOT);
  }
}
