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
    List<Communicator> communicators,
    int clocks,
    @Nullable Double clockErrorMillis,
    int filesLeftOut) {
  private static final int MOST_ROWS = 32;

  record Straggler(
      String communicator,
      int rank,
      String host,
      long pid,
      double lateMillis,
      double share,
      boolean onStreams) {}

  record Communicator(
      String name, int size, int collectives, List<Integer> missing, List<Rank> ranks) {}

  record Rank(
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
    List<Communicator> communicators = new ArrayList<>();
    for (CommunicatorTrace team : job.teams()) {
      ArrivalDelays delays = new ArrivalDelays(team, clocks, blocked);
      List<Rank> ranks = new ArrayList<>();
      for (int i = 0; i < team.ranks().size(); i++) {
        Rank rank = rank(team.ranks().get(i), delays.timesLast(i), delays.nanos(i));
        ranks.add(rank);
        if (delays.isStraggler(i)) {
          stragglers.add(
              new Straggler(
                  team.name(),
                  rank.rank,
                  rank.host,
                  rank.pid,
                  rank.lateMillis,
                  delays.share(i),
                  delays.isOnStreams(i)));
        }
      }
      Set<Integer> present = ranks.stream().map(Rank::rank).collect(toSet());
      List<Integer> missing =
          IntStream.range(0, team.size()).boxed().filter(r -> !present.contains(r)).toList();
      communicators.add(
          new Communicator(team.name(), team.size(), delays.compared(), missing, ranks));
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

  private static Rank rank(TraceFile file, int timesLast, long lateNanos) {
    TraceHeader header = file.header();
    return new Rank(
        header.rank(),
        Printable.of(header.host()),
        header.pid(),
        file.made(),
        file.calls().size(),
        timesLast,
        lateNanos / 1e6,
        file.calls().stream()
            .filter(call -> call.outcome() != Outcome.DONE)
            .map(call -> call.note().toString())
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
    for (Straggler late : stragglers) {
      System.out.printf(
          "Straggler: %s of %s was %.1f ms late in total, %.0f%% of the traced time.%n",
          HostInfo.describe(late.rank, late.pid, late.host),
          late.communicator,
          late.lateMillis,
          100 * late.share);
      if (late.onStreams) {
        System.out.println(
            "  It enqueued its calls late, which delays the other ranks only if its GPU ran out of"
                + " work.");
      }
    }
    if (communicators.stream().allMatch(each -> each.collectives == 0)) {
      System.out.println(
          "Cannot look for a straggler: no collective was traced on all ranks with aligned"
              + " clocks.");
    } else if (stragglers.isEmpty()) {
      System.out.println("No straggler: none of the traced ranks held up the others.");
    }
    System.out.println("Open " + timeline + " in https://ui.perfetto.dev");
  }

  private static void print(Communicator each) {
    System.out.printf(
        "Communicator %s of %s; collectives compared: %d%n",
        each.name, RankNames.count(each.size), each.collectives);
    String row = "  %-5s %-16s %-8s %9s %6s %6s %10s  %s";
    System.out.println(
        row.formatted("RANK", "HOST", "PID", "CALLS", "SHOWN", "LAST", "LATE (ms)", "")
            .stripTrailing());
    each.ranks.stream()
        .sorted(comparingDouble(rank -> -rank.lateMillis))
        .limit(MOST_ROWS)
        .sorted(comparingDouble(Rank::rank))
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
    if (each.ranks.size() > MOST_ROWS) {
      System.out.printf("  and %d more, which --json lists%n", each.ranks.size() - MOST_ROWS);
    }
    if (!each.missing.isEmpty()) {
      System.out.println(
          "  No trace file for "
              + RankNames.name(each.missing)
              + "; collect the files from all machines.");
    }
  }
}
