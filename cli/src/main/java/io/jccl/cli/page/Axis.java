package io.jccl.cli.page;

import java.util.List;
import java.util.stream.DoubleStream;

/** A plot axis that runs from its first tick to {@code end}. */
record Axis(List<Double> ticks, double end, boolean isLogarithmic) {
  private static final int MAX_STEPS = 6;

  /** Returns an axis from 0, with steps of 1, 2 or 5 times a power of ten. */
  static Axis linear(double max) {
    double min = Math.max(max, 0.01 * MAX_STEPS) / MAX_STEPS;
    double power = Math.pow(10, Math.floor(Math.log10(min)));
    double step =
        DoubleStream.of(1, 2, 5, 10).map(m -> m * power).filter(s -> s >= min).min().orElse(min);
    int steps = Math.max(1, (int) Math.ceil(max / step));
    return new Axis(
        DoubleStream.iterate(0, t -> t + step).limit(steps + 1L).boxed().toList(),
        steps * step,
        false);
  }

  /** Returns a logarithmic axis with ticks at powers of {@code base}. */
  static Axis logarithmic(double min, double max, double base) {
    double low = Math.floor(Math.log(min) / Math.log(base) + 1e-9);
    double span = Math.max(1, Math.ceil(Math.log(max) / Math.log(base) - 1e-9) - low);
    double step = Math.ceil(span / MAX_STEPS);
    return new Axis(
        DoubleStream.iterate(low, power -> power <= low + span, power -> power + step)
            .mapToObj(power -> Math.pow(base, power))
            .toList(),
        Math.pow(base, low + span),
        true);
  }

  /** Returns a value's position on the axis, from 0 to 1. */
  double position(double value) {
    double start = scaled(ticks.getFirst());
    return (scaled(value) - start) / (scaled(end) - start);
  }

  private double scaled(double value) {
    return isLogarithmic ? Math.log(value) : value;
  }
}
