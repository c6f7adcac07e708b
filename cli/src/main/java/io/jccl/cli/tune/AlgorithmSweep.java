package io.jccl.cli.tune;

import io.jccl.call.CallKind;
import io.jccl.cli.perf.JitWarmUp;
import io.jccl.plan.Planner;
import io.jccl.schedule.Algorithm;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.locks.LockSupport;

/**
 * Times the algorithms against each other, at rising sizes, for as long as a budget lasts. All
 * ranks see the same times, and so take the same turns.
 */
final class AlgorithmSweep {
  private static final long KB = 1 << 10;
  private static final long MB = 1 << 20;
  private static final List<Long> SMALL = List.of(8L, KB, 8 * KB, 32 * KB);
  private static final List<Long> LARGE =
      List.of(256 * KB, MB, 4 * MB, AlgorithmTimer.GREATEST_BYTES);

  private static final Duration WARM_UP = Duration.ofSeconds(5);

  /** An algorithm that takes this many times the best, after three turns, gets no more. */
  private static final double BEATEN = 1.5;

  /**
   * How much care a collective gets.
   *
   * @param seconds for the small sizes, and again for the large ones
   * @param turnSeconds the least for one algorithm's row of calls
   */
  private record Budget(double seconds, int turns, double turnSeconds) {
    /** All-reduce is most of what jobs do, and the model is fitted to it. */
    static Budget of(CallKind kind) {
      return kind == CallKind.ALL_REDUCE ? new Budget(8, 9, 0.015) : new Budget(1.5, 3, 0.006);
    }
  }

  private final AlgorithmTimer timer;
  private final Map<CallKind, List<Algorithm>> rivals = new TreeMap<>(Comparator.reverseOrder());
  private final List<AlgorithmTimes> timeses = new ArrayList<>();

  AlgorithmSweep(AlgorithmTimer timer, Planner planner) {
    this.timer = timer;
    for (CallKind kind : CallKind.values()) {
      if (!planner.candidates(kind).isEmpty()) {
        rivals.put(kind, planner.candidates(kind));
      }
    }
  }

  /**
   * Early times suffer from code that is not yet compiled, so small calls and all-reduce go last.
   */
  List<AlgorithmTimes> run() {
    warmUp();
    progress("timing large calls");
    rivals.forEach((kind, all) -> sweep(kind, all, kind == CallKind.BARRIER ? List.of() : LARGE));
    warmUp();
    progress("timing small calls");
    rivals.forEach((kind, all) -> sweep(kind, all, SMALL));
    timeses.sort(Comparator.comparing(AlgorithmTimes::kind).thenComparing(AlgorithmTimes::bytes));
    return timeses;
  }

  private void warmUp() {
    progress("warming up");
    JitWarmUp.untilCompiled(this::practise, own -> timer.greatest(own ? 1 : 0) > 0, WARM_UP);
  }

  private void practise() {
    long start = System.nanoTime();
    rivals.forEach(
        (kind, algorithms) -> {
          for (Algorithm algorithm : algorithms) {
            timer.time(algorithm, kind, timer.fit(kind, KB), 16);
            timer.time(algorithm, kind, timer.fit(kind, 32 * KB), 1);
          }
        });
    // Where ranks fill all cores, the compilers get one only while the ranks rest.
    LockSupport.parkNanos(Math.min(System.nanoTime() - start, 100_000_000));
  }

  private void sweep(CallKind kind, List<Algorithm> algorithms, List<Long> sizes) {
    long start = System.nanoTime();
    AlgorithmTimes last = null;
    for (long bytes :
        sizes.stream().mapToLong(size -> timer.fit(kind, size)).distinct().toArray()) {
      double left = Budget.of(kind).seconds() - timer.greatest((System.nanoTime() - start) / 1e9);
      if (last != null && 2 * atMost(last, bytes) > left) {
        return;
      }
      last = heat(kind, bytes, algorithms, left);
      timeses.add(last);
    }
  }

  /** A bound for one call of every algorithm, from a smaller size. Under 8 KB, size is little. */
  private static double atMost(AlgorithmTimes smaller, long bytes) {
    double growth = (double) Math.max(bytes, 8 * KB) / (double) Math.max(smaller.bytes(), 8 * KB);
    return growth * sum(smaller.seconds());
  }

  /** The algorithms take turns, so that a busy moment does not count against just one. */
  private AlgorithmTimes heat(
      CallKind kind, long bytes, List<Algorithm> algorithms, double secondsLeft) {
    Budget budget = Budget.of(kind);
    Map<Algorithm, Double> typical = new EnumMap<>(Algorithm.class);
    Map<Algorithm, List<Double>> times = new EnumMap<>(Algorithm.class);
    // The first call may have to connect, and only tells how many calls make a turn.
    algorithms.forEach(algorithm -> typical.put(algorithm, timer.time(algorithm, kind, bytes, 1)));
    int turns = Math.clamp((long) (secondsLeft / sum(typical) / 3), 1, budget.turns());
    for (int turn = 0; turn < turns; turn++) {
      double bar = turn < 3 ? Double.MAX_VALUE : BEATEN * Collections.min(typical.values());
      typical.replaceAll(
          (algorithm, known) -> {
            if (known > bar) {
              return known;
            }
            int calls = (int) Math.ceil(budget.turnSeconds() / known);
            List<Double> own = times.computeIfAbsent(algorithm, _ -> new ArrayList<>());
            own.add(timer.time(algorithm, kind, bytes, calls));
            Collections.sort(own);
            return own.get((own.size() - 1) / 2);
          });
    }
    return new AlgorithmTimes(kind, bytes, typical);
  }

  private static double sum(Map<Algorithm, Double> seconds) {
    return seconds.values().stream().mapToDouble(time -> time).sum();
  }

  private void progress(String text) {
    if (timer.all().rank() == 0) {
      System.err.println("jccl tune: " + text);
    }
  }
}
