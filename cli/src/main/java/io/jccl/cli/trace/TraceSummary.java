package io.jccl.cli.trace;

import static java.util.Comparator.comparingDouble;
import static java.util.stream.Collectors.toSet;

import io.jccl.cli.text.Printable;
import io.jccl.cli.text.RankNames;
import io.jccl.cli.trace.TracedCall.Outcome;
import io.jccl.os.HostInfo;
import io.jccl.trace.TraceHeader;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;
import java.util.Set;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * The summary that {@code jccl trace} prints. The components of this record and its nested records
 * are JSON keys.
 *
 * @param stragglers the stragglers, the longest delay first
 */
public record TraceSummary(
    String timeline,
    List<Straggler> stragglers,
    List<CommunicatorSummary> communicators,
    int clocks,
    @Nullable Double clockErrorMillis,
    int filesLeftOut) {
  private static final int MAX_ROWS = 32;

  record Straggler(
      String communicator,
      int rank,
      String host,
      long pid,
      double lateMillis,
      double share,
      boolean onStreams) {}

  record CommunicatorSummary(
      String name, int size, int collectives, List<Integer> missing, List<RankSummary> ranks) {}

  record RankSummary(
      int rank,
      String host,
      long pid,
      long calls,
      int shown,
      int timesLast,
      double lateMillis,
      @Nullable String stoppedIn) {}

  /** Reads the traces, writes their timeline and returns the summary. */
  public static TraceSummary merge(List<Path> paths, Path timeline) {
    JobTrace job = JobTrace.read(paths);
    ClockAlignment clocks = new ClockAlignment(job);
    ChromeTraceWriter.write(job, clocks, timeline);
    BlockedIntervals blocked = new BlockedIntervals(job);
    List<Straggler> stragglers = new ArrayList<>();
    List<CommunicatorSummary> communicators = new ArrayList<>();
    for (CommunicatorTrace communicator : job.communicators()) {
      ArrivalDelays delays = new ArrivalDelays(communicator, clocks, blocked);
      List<RankSummary> ranks = new ArrayList<>();
      for (int i = 0; i < communicator.ranks().size(); i++) {
        RankSummary rank =
            rank(communicator.ranks().get(i), delays.timesLast(i), delays.delayNanos(i));
        ranks.add(rank);
        if (delays.isStraggler(i)) {
          stragglers.add(
              new Straggler(
                  communicator.name(),
                  rank.rank,
                  rank.host,
                  rank.pid,
                  rank.lateMillis,
                  delays.delayFraction(i),
                  delays.isOnStreams(i)));
        }
      }
      Set<Integer> present = ranks.stream().map(RankSummary::rank).collect(toSet());
      List<Integer> missing =
          IntStream.range(0, communicator.size())
              .boxed()
              .filter(r -> !present.contains(r))
              .toList();
      communicators.add(
          new CommunicatorSummary(
              communicator.name(), communicator.size(), delays.comparedCount(), missing, ranks));
    }
    stragglers.sort(comparingDouble(Straggler::lateMillis).reversed());
    OptionalLong error = clocks.error();
    return new TraceSummary(
        timeline.toString(),
        stragglers,
        communicators,
        clocks.count(),
        error.isPresent() ? error.getAsLong() / 1e6 : null,
        job.filesLeftOut());
  }

  private static RankSummary rank(TraceFile file, int timesLast, long lateNanos) {
    TraceHeader header = file.header();
    return new RankSummary(
        header.rank(),
        Printable.of(header.host()),
        header.pid(),
        file.totalCalls(),
        file.calls().size(),
        timesLast,
        lateNanos / 1e6,
        file.calls().stream()
            .filter(call -> call.outcome() != Outcome.DONE)
            .map(call -> call.callRecord().toString())
            .findFirst()
            .orElse(null));
  }

  public void print() {
    communicators.forEach(TraceSummary::print);
    if (filesLeftOut > 0) {
      System.out.printf("Files of earlier jobs that were ignored: %d.%n", filesLeftOut);
    }
    if (clockErrorMillis == null) {
      System.out.println(
          "Some machines share no collective that can align their clocks (calls with a root or on"
              + " GPU streams cannot), so their times rely on their wall clocks.");
    } else if (clocks > 1) {
      System.out.printf(
          "The %d clocks are aligned by the collectives, to within %.3f ms.%n",
          clocks, clockErrorMillis);
    }
    for (Straggler straggler : stragglers) {
      System.out.printf(
          "Straggler: %s of %s was %.1f ms late in total, %.0f%% of the traced time.%n",
          HostInfo.describe(straggler.rank, straggler.pid, straggler.host),
          straggler.communicator,
          straggler.lateMillis,
          100 * straggler.share);
      if (straggler.onStreams) {
        System.out.println(
            "  It enqueued its calls late, which delays the other ranks only if its GPU ran out of"
                + " work.");
      }
    }
    if (communicators.stream().allMatch(summary -> summary.collectives == 0)) {
      System.out.println(
          "Cannot look for a straggler: no collective was traced on all ranks with aligned"
              + " clocks.");
    } else if (stragglers.isEmpty()) {
      System.out.println("No straggler: none of the traced ranks held up the others.");
    }
    System.out.println("Open " + timeline + " in https://ui.perfetto.dev");
  }

  private static void print(CommunicatorSummary summary) {
    System.out.printf(
        "Communicator %s of %s; collectives compared: %d%n",
        summary.name, RankNames.count(summary.size), summary.collectives);
    String row = "  %-5s %-16s %-8s %9s %6s %6s %10s  %s";
    System.out.println(
        row.formatted("RANK", "HOST", "PID", "CALLS", "SHOWN", "LAST", "LATE (ms)", "")
            .stripTrailing());
    summary.ranks.stream()
        .sorted(comparingDouble(rank -> -rank.lateMillis))
        .limit(MAX_ROWS)
        .sorted(comparingDouble(RankSummary::rank))
        .map(
            rank ->
                row.formatted(
                    rank.rank,
                    rank.host,
                    rank.pid,
                    rank.calls,
                    rank.shown,
                    rank.timesLast,
                    "%.1f".formatted(rank.lateMillis),
                    rank.stoppedIn == null ? "" : "stopped in " + rank.stoppedIn))
        .forEach(line -> System.out.println(line.stripTrailing()));
    if (summary.ranks.size() > MAX_ROWS) {
      System.out.printf("  and %d more, which --json lists%n", summary.ranks.size() - MAX_ROWS);
    }
    if (!summary.missing.isEmpty()) {
      System.out.println(
          "  No trace file for "
              + RankNames.name(summary.missing)
              + "; collect the files from all machines.");
    }
  }
}
