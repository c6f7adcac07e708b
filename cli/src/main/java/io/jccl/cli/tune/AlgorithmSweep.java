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
 * Measures the candidate algorithms at increasing sizes until a time budget runs out. All ranks see
 * the same times, and so they make the same decisions.
 */
final class AlgorithmSweep {
  private static final long KB = 1 << 10;
  private static final long MB = 1 << 20;
  private static final List<Long> SMALL = List.of(8L, KB, 8 * KB, 32 * KB);
  private static final List<Long> LARGE =
      List.of(256 * KB, MB, 4 * MB, AlgorithmTimer.GREATEST_BYTES);

  private static final Duration WARM_UP = Duration.ofSeconds(5);

  /**
   * After three trials, an algorithm that takes more than this multiple of the best time is not
   * measured again.
   */
  private static final double BEATEN = 1.5;

  /**
   * The measurement budget of one collective.
   *
   * @param seconds the time for the small sizes, and again for the large sizes
   * @param turns the maximum number of trials of each algorithm at one size
   * @param turnSeconds the minimum duration of a trial, which is a run of calls with one algorithm
   */
  private record Budget(double seconds, int turns, double turnSeconds) {
    /**
     * All-reduce gets the largest budget, because jobs use it most and the network model is fitted
     * to it.
     */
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
   * Runs the sweep. Small calls and all-reduce are measured last, because early measurements suffer
   * from code that the JIT has not yet compiled.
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
    // If the ranks occupy all cores, the JIT only gets to run while they pause.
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

  /**
   * Returns an upper bound on the time for one call of every algorithm, extrapolated from a smaller
   * size. Below 8 KB, the size hardly affects the time.
   */
  private static double atMost(AlgorithmTimes smaller, long bytes) {
    double growth = (double) Math.max(bytes, 8 * KB) / (double) Math.max(smaller.bytes(), 8 * KB);
    return growth * sum(smaller.seconds());
  }

  /**
   * Measures all algorithms at one size. Their trials are interleaved, so that a burst of other
   * load does not count against only one algorithm.
   */
  private AlgorithmTimes heat(
      CallKind kind, long bytes, List<Algorithm> algorithms, double secondsLeft) {
    Budget budget = Budget.of(kind);
    Map<Algorithm, Double> typical = new EnumMap<>(Algorithm.class);
    Map<Algorithm, List<Double>> times = new EnumMap<>(Algorithm.class);
    // The first call may include connection set-up, so its time is only used to choose the number
    // and length of the trials.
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
