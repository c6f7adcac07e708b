package io.jccl.cli.tune;

import io.jccl.call.CallKind;
import io.jccl.cli.perf.JitWarmUp;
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
import java.util.stream.Stream;

/**
 * Measures the candidate algorithms at increasing sizes until a time budget runs out. All ranks see
 * the same times, and so they make the same decisions.
 */
final class AlgorithmSweep {
  private static final long KB = 1 << 10;
  private static final List<Long> SMALL_SIZES = List.of(8L, KB, 8 * KB, 32 * KB);
  private static final long FIRST_LARGE_SIZE = 256 * KB;

  /** About how long a sweep takes at most with the budgets below, which are scaled for others. */
  private static final int NOMINAL_SECONDS = 60;

  private static final int WARM_UP_MILLIS = 5000;

  /**
   * After three trials, an algorithm that takes more than this multiple of the best time is not
   * measured again.
   */
  private static final double CUTOFF_FACTOR = 1.5;

  /**
   * The measurement budget of one collective.
   *
   * @param seconds the time for the small sizes, and again for the large sizes
   * @param trials the maximum number of trials of each algorithm at one size
   * @param trialSeconds the minimum duration of a trial, which is a run of calls with one algorithm
   */
  private record Budget(double seconds, int trials, double trialSeconds) {
    /**
     * All-reduce gets the largest budget, because jobs use it most and the network model is fitted
     * to it.
     */
    static Budget of(CallKind kind, double scale) {
      return kind == CallKind.ALL_REDUCE
          ? new Budget(8 * scale, 9, 0.015 * scale)
          : new Budget(1.5 * scale, 3, 0.006 * scale);
    }
  }

  private final AlgorithmTimer timer;
  private final TuneJob job;
  private final double scale;
  private final Map<CallKind, List<Algorithm>> candidates =
      new TreeMap<>(Comparator.reverseOrder());
  private final List<AlgorithmTimes> results = new ArrayList<>();

  AlgorithmSweep(AlgorithmTimer timer, int seconds) {
    this.timer = timer;
    job = timer.job;
    scale = (double) seconds / NOMINAL_SECONDS;
    for (CallKind kind : CallKind.values()) {
      if (!timer.planner.candidates(kind).isEmpty()) {
        candidates.put(kind, timer.planner.candidates(kind));
      }
    }
  }

  /**
   * Runs the sweep. Small calls and all-reduce are measured last, because early measurements suffer
   * from code that the JIT has not yet compiled.
   */
  List<AlgorithmTimes> run() {
    warmUp();
    job.printProgress("timing large calls on " + timer.memory);
    List<Long> largeSizes =
        Stream.iterate(FIRST_LARGE_SIZE, size -> size <= timer.maxBytes, size -> 4 * size).toList();
    candidates.forEach(
        (kind, all) -> sweep(kind, all, kind == CallKind.BARRIER ? List.of() : largeSizes));
    warmUp();
    job.printProgress("timing small calls on " + timer.memory);
    candidates.forEach((kind, all) -> sweep(kind, all, SMALL_SIZES));
    results.sort(Comparator.comparing(AlgorithmTimes::kind).thenComparing(AlgorithmTimes::bytes));
    return results;
  }

  private void warmUp() {
    job.printProgress("warming up");
    Duration limit = Duration.ofMillis((long) (scale * WARM_UP_MILLIS));
    JitWarmUp.untilCompiled(this::warmUpRound, value -> job.maxOverRanks(value ? 1 : 0) > 0, limit);
  }

  private void warmUpRound() {
    long start = System.nanoTime();
    candidates.forEach(
        (kind, algorithms) -> {
          for (Algorithm algorithm : algorithms) {
            timer.time(algorithm, kind, timer.roundSize(kind, KB), 16);
            timer.time(algorithm, kind, timer.roundSize(kind, 32 * KB), 1);
          }
        });
    // If the ranks occupy all cores, the JIT only gets to run while they pause.
    LockSupport.parkNanos(Math.min(System.nanoTime() - start, 100_000_000));
  }

  private void sweep(CallKind kind, List<Algorithm> algorithms, List<Long> sizes) {
    long start = System.nanoTime();
    AlgorithmTimes last = null;
    for (long bytes :
        sizes.stream().mapToLong(size -> timer.roundSize(kind, size)).distinct().toArray()) {
      double left =
          Budget.of(kind, scale).seconds() - job.maxOverRanks((System.nanoTime() - start) / 1e9);
      if (last != null && 2 * estimateSeconds(last, bytes) > left) {
        return;
      }
      last = measure(kind, bytes, algorithms, left);
      results.add(last);
    }
  }

  /**
   * Returns an upper bound on the time for one call of every algorithm, extrapolated from a smaller
   * size. Below 8 KB, the size hardly affects the time.
   */
  private static double estimateSeconds(AlgorithmTimes smaller, long bytes) {
    double growth = (double) Math.max(bytes, 8 * KB) / (double) Math.max(smaller.bytes(), 8 * KB);
    return growth * sum(smaller.seconds());
  }

  /**
   * Measures all algorithms at one size. Their trials are interleaved, so that a burst of other
   * load does not count against only one algorithm.
   */
  private AlgorithmTimes measure(
      CallKind kind, long bytes, List<Algorithm> algorithms, double secondsLeft) {
    Budget budget = Budget.of(kind, scale);
    Map<Algorithm, Double> medians = new EnumMap<>(Algorithm.class);
    Map<Algorithm, List<Double>> times = new EnumMap<>(Algorithm.class);
    // The first call may include connection set-up, so its time is only used to choose the number
    // and length of the trials.
    algorithms.forEach(algorithm -> medians.put(algorithm, timer.time(algorithm, kind, bytes, 1)));
    int trials = Math.clamp((long) (secondsLeft / sum(medians) / 3), 1, budget.trials());
    for (int trial = 0; trial < trials; trial++) {
      double cutoff =
          trial < 3 ? Double.MAX_VALUE : CUTOFF_FACTOR * Collections.min(medians.values());
      medians.replaceAll(
          (algorithm, median) -> {
            if (median > cutoff) {
              return median;
            }
            int calls = (int) Math.ceil(budget.trialSeconds() / median);
            List<Double> value = times.computeIfAbsent(algorithm, _ -> new ArrayList<>());
            value.add(timer.time(algorithm, kind, bytes, calls));
            Collections.sort(value);
            return value.get((value.size() - 1) / 2);
          });
    }
    return new AlgorithmTimes(kind, bytes, medians);
  }

  private static double sum(Map<Algorithm, Double> seconds) {
    return seconds.values().stream().mapToDouble(time -> time).sum();
  }
}
