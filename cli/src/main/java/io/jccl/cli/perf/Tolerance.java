package io.jccl.cli.perf;

import io.jccl.Buffer;
import java.util.stream.IntStream;

/**
 * Checks the results of compressed sums against an error margin for each phase of a {@link
 * RepeatingPattern}.
 */
final class Tolerance {
  /**
   * The maximum number of non-zero terms in a sum. The error bound grows with the number of terms,
   * and with hundreds of them any result would pass.
   */
  static final int MAX_TERMS = 8;

  private static final int CHUNK = 1 << 15;

  private final SweepConfig config;
  private final double bound;
  private final double[] exact = new double[RepeatingPattern.PERIOD];
  private final double[] margins = new double[RepeatingPattern.PERIOD];

  Tolerance(SweepConfig config, CompressionRounding rounding) {
    this.config = config;
    bound = rounding.errorBound(MAX_TERMS);
  }

  void expect(int phase, ReductionSample sample) {
    exact[phase] = valueOf(sample.result());
    margins[phase] = bound * magnitude(sample);
  }

  long countWrong(Buffer actual, long phase) {
    float[] chunk = new float[(int) Math.min(CHUNK, actual.count())];
    long wrong = 0;
    for (long at = 0; at < actual.count(); at += CHUNK) {
      int count = (int) Math.min(CHUNK, actual.count() - at);
      actual.slice(at, count).copyTo(Buffer.of(chunk).slice(0, count));
      for (int i = 0; i < count; i++) {
        int index = (int) ((phase + at + i) % RepeatingPattern.PERIOD);
        wrong += Math.abs(chunk[i] - exact[index]) <= margins[index] ? 0 : 1;
      }
    }
    return wrong;
  }

  /**
   * Returns the result that a sample would have if every term were replaced by its absolute value.
   */
  private double magnitude(ReductionSample sample) {
    double sum =
        IntStream.range(0, config.ranks())
            .mapToDouble(
                rank -> Math.abs(valueOf(sample.inputs()[rank])) * config.op().scalar(rank))
            .sum();
    return config.op() == PerfOp.AVG ? sum / config.ranks() : sum;
  }

  private static double valueOf(long bits) {
    return Float.intBitsToFloat((int) bits);
  }
}
