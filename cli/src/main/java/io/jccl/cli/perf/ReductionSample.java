package io.jccl.cli.perf;

import java.util.Arrays;
import java.util.Comparator;
import java.util.random.RandomGenerator;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/**
 * One element of a reduction, as raw bits: each rank's input and the expected result. The result is
 * computed here in {@code long} and {@code double}, independently of the library.
 *
 * <p>Integers are random and wrap around, so the order of the reduction cannot matter. Floats are
 * chosen so that every partial result, in any order, is exact in the element type. Only an average
 * is rounded, by its final division.
 */
@SuppressWarnings("ArrayRecordComponent") // Instances are never compared.
record ReductionSample(long[] inputs, long result) {
  static ReductionSample draw(PerfType type, PerfOp op, int ranks, RandomGenerator random) {
    return draw(type, op, ranks, ranks, random);
  }

  /** Draws a sample in which a floating-point sum has at most {@code maxTerms} non-zero terms. */
  static ReductionSample draw(
      PerfType type, PerfOp op, int ranks, int maxTerms, RandomGenerator random) {
    if (!type.dataType.isFloatingPoint()) {
      // The factors are odd, because a product of many even factors would wrap around to 0.
      long odd = op == PerfOp.PROD ? 1 : 0;
      long[] inputs = random.longs(ranks).map(bits -> type.wrap(bits | odd)).toArray();
      return new ReductionSample(inputs, reduce(type, op, inputs));
    }
    long limit = type.exactIntegerLimit();
    double[] inputs =
        switch (op) {
          case SUM, AVG, MULSUM -> terms(limit, ranks, maxTerms, random);
          case PROD -> factors(ranks, random);
          case MAX, MIN -> random.longs(ranks, -limit, limit + 1).asDoubleStream().toArray();
        };
    return new ReductionSample(
        Arrays.stream(inputs).mapToLong(type::encode).toArray(), type.encode(reduce(op, inputs)));
  }

  /**
   * Returns integers whose magnitudes, even when doubled, add up to at most {@code limit}. If that
   * or {@code maxTerms} does not allow a term for every rank, a random range of ranks contributes
   * and the others get 0.
   */
  private static double[] terms(long limit, int ranks, int maxTerms, RandomGenerator random) {
    int nonZeroTerms = (int) Math.min(Math.min(ranks, maxTerms), limit / 4);
    int first = random.nextInt(ranks);
    double[] terms = new double[ranks];
    for (int i = 0; i < nonZeroTerms; i++) {
      long magnitude = 1 + random.nextLong(limit / 2 / nonZeroTerms);
      terms[(first + i) % ranks] = (double) (random.nextBoolean() ? magnitude : -magnitude);
    }
    return terms;
  }

  /** Returns 1 or -1 for each rank, with the factors 3, 2 and 0.5 multiplied into random ranks. */
  private static double[] factors(int ranks, RandomGenerator random) {
    double[] factors = random.ints(ranks, 0, 2).mapToDouble(bit -> 2.0 * bit - 1).toArray();
    for (double factor : new double[] {3, 2, 0.5}) {
      factors[random.nextInt(ranks)] *= factor;
    }
    return factors;
  }

  private static long reduce(PerfType type, PerfOp op, long[] inputs) {
    Comparator<Long> order = type.isUnsigned() ? Long::compareUnsigned : Long::compare;
    long sum =
        type.wrap(IntStream.range(0, inputs.length).mapToLong(r -> inputs[r] * op.scalar(r)).sum());
    return switch (op) {
      case SUM, MULSUM -> sum;
      case AVG -> type.isUnsigned() ? Long.divideUnsigned(sum, inputs.length) : sum / inputs.length;
      case PROD -> type.wrap(LongStream.of(inputs).reduce(1, (a, b) -> a * b));
      case MAX -> LongStream.of(inputs).boxed().max(order).orElseThrow();
      case MIN -> LongStream.of(inputs).boxed().min(order).orElseThrow();
    };
  }

  private static double reduce(PerfOp op, double[] inputs) {
    return switch (op) {
      case SUM, MULSUM ->
          IntStream.range(0, inputs.length).mapToDouble(r -> inputs[r] * op.scalar(r)).sum();
      case AVG -> Arrays.stream(inputs).sum() / inputs.length;
      case PROD -> Arrays.stream(inputs).reduce(1, (a, b) -> a * b);
      case MAX -> Arrays.stream(inputs).max().orElseThrow();
      case MIN -> Arrays.stream(inputs).min().orElseThrow();
    };
  }
}
