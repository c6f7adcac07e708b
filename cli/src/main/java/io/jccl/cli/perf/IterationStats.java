package io.jccl.cli.perf;

import java.util.Arrays;
import java.util.stream.IntStream;

/**
 * The statistics of per-iteration times for {@code -I}, in microseconds. The time of an iteration
 * is that of its slowest rank.
 */
final class IterationStats {
  final double[][] byProcess;
  final double[] times;

  /** The sorted times, without the iterations that {@code -K} skips. */
  private final double[] sorted;

  IterationStats(double[][] secondsByRank, int ranksPerProcess, int skipped) {
    byProcess = new double[secondsByRank.length / ranksPerProcess][];
    for (int process = 0; process < byProcess.length; process++) {
      int first = process * ranksPerProcess;
      double[] seconds = slowest(Arrays.copyOfRange(secondsByRank, first, first + ranksPerProcess));
      byProcess[process] = Arrays.stream(seconds).map(time -> time * 1e6).toArray();
    }
    times = slowest(byProcess);
    sorted = Arrays.stream(times).skip(skipped).sorted().toArray();
  }

  private static double[] slowest(double[][] rows) {
    return IntStream.range(0, rows[0].length)
        .mapToDouble(i -> Arrays.stream(rows).mapToDouble(row -> row[i]).max().orElseThrow())
        .toArray();
  }

  double min() {
    return sorted[0];
  }

  double max() {
    return sorted[sorted.length - 1];
  }

  double mean() {
    return Arrays.stream(sorted).average().orElseThrow();
  }

  /** Returns the median. For an even count, this is the larger of the two middle times. */
  double median() {
    return sorted[sorted.length / 2];
  }

  /** Returns a percentile by the nearest-rank method. */
  double percentile(int percent) {
    return sorted[Math.ceilDiv(sorted.length * percent, 100) - 1];
  }

  double standardDeviation() {
    double mean = mean();
    return Math.sqrt(
        Arrays.stream(sorted).map(t -> (t - mean) * (t - mean)).average().orElseThrow());
  }

  double coefficientOfVariationPercent() {
    return max() == 0 ? 0 : 100 * standardDeviation() / mean();
  }
}
