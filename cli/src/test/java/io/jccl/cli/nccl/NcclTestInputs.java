package io.jccl.cli.nccl;

import static java.util.stream.Collectors.joining;

import io.jccl.cli.explain.Explanation;
import io.jccl.cli.explain.Finding;
import io.jccl.cli.explain.LineSplitter;
import java.io.IOException;
import java.io.StringReader;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.function.IntFunction;
import java.util.stream.IntStream;

/** Generates output of nccl-tests and NCCL, and runs the readers on it. */
public final class NcclTestInputs {
  static final String BANNER =
      "# nThread 1 nGpus 1 minBytes 1048576 maxBytes 268435456 step: 4(factor) warmup iters: 5"
          + " iters: 20 validation: 1\n";
  static final String HEADER =
      """
      #                                         out-of-place                    in-place
      #   size    count   type  redop  root   time  algbw  busbw #wrong   time  algbw  busbw #wrong
      #    (B) (elements)                     (us) (GB/s) (GB/s)          (us) (GB/s) (GB/s)
      """;
  static final String FOOTER = "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 12.5 \n#\n";

  private NcclTestInputs() {}

  /** Returns a run of two ranks on one machine, with these bandwidths at 1 MiB, 4 MiB and so on. */
  public static String table(double... busbw) {
    return BANNER + deviceList("a", "a") + HEADER + rows(busbw) + FOOTER;
  }

  static String deviceList(String... hosts) {
    return each(
        hosts.length,
        i ->
            "#  Rank %2d Group  0 Pid %6d on %10s device %2d [0x%02x] NVIDIA A100-SXM4-80GB\n"
                .formatted(i, 100 + i, hosts[i], i, 16 + i));
  }

  static String rows(double... busbw) {
    return each(
        busbw.length,
        i -> {
          long bytes = 1L << (20 + 2 * i);
          String half =
              "  %7.1f  %6.2f  %6.2f  %5d".formatted(bytes / busbw[i] / 1e3, busbw[i], busbw[i], 0);
          return "%12d  %12d     float     sum      -1%s%s\n"
              .formatted(bytes, bytes / 4, half, half);
        });
  }

  /** Returns INFO messages of a rank, with the pid that {@link #deviceList} gives that rank. */
  public static String info(String host, int rank, String... messages) {
    return each(
        messages.length,
        i -> "%s:%d:7 [%d] NCCL INFO %s\n".formatted(host, 100 + rank, rank, messages[i]));
  }

  public static String warn(String message) {
    return "\n[2026-01-02 03:04:05] a:100:7 [0] misc/some.cc:12 (where) NCCL WARN "
        + message
        + "\n";
  }

  static String init(String host, int rank, int size, String stage) {
    return info(
        host,
        rank,
        "ncclCommInitRank comm 0x5%d rank %d nranks %d cudaDev 0 busId 1000 commId 0x77 - Init %s"
            .formatted(rank, rank, size, stage));
  }

  static String each(int count, IntFunction<String> part) {
    return IntStream.range(0, count).mapToObj(part).collect(joining());
  }

  /** Explains the texts as files that are named 1, 2 and so on. */
  static Explanation explain(String... files) {
    JobReader reader = new JobReader();
    for (int i = 0; i < files.length; i++) {
      try {
        LineSplitter.read("" + (i + 1), new StringReader(files[i]), reader::read);
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
      reader.endFile();
    }
    return reader.explain();
  }

  /** Returns the ids of the errors and warnings. */
  static List<String> problemIds(Explanation explanation) {
    return explanation.findings().stream()
        .filter(finding -> finding.severity() != Finding.Severity.INFO)
        .map(Finding::id)
        .toList();
  }

  static List<String> problemIds(String... files) {
    return problemIds(explain(files));
  }

  static Finding finding(String id, String... files) {
    List<Finding> all = explain(files).findings();
    return all.stream()
        .filter(finding -> finding.id().equals(id))
        .findFirst()
        .orElseThrow(() -> new AssertionError("no " + id + " in " + all));
  }
}
