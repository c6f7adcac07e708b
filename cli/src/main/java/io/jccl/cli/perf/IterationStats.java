package io.jccl.cli.perf;

import java.util.Arrays;
import java.util.stream.IntStream;

/** The times of single iterations, for {@code -I}, in microseconds. The slowest rank counts. */
final class IterationStats {
  final double[][] byProcess;
  final double[] times;

  /** Without the skipped ones. */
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

  /** Of an even number, the upper of the middle two. */
  double median() {
    return sorted[sorted.length / 2];
  }

  /** By nearest rank. */
  double percentile(int percent) {
    return sorted[Math.ceilDiv(sorted.length * percent, 100) - 1];
  }

  double deviation() {
    double mean = mean();
    return Math.sqrt(
        Arrays.stream(sorted).map(t -> (t - mean) * (t - mean)).average().orElseThrow());
  }

  double deviationPercent() {
    return max() == 0 ? 0 : 100 * deviation() / mean();
  }
}
