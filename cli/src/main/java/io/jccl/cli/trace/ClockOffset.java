package io.jccl.cli.trace;

import static java.util.Comparator.comparingLong;

import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.OptionalLong;
import java.util.TreeMap;
import java.util.function.ToLongFunction;

/**
 * The offset that converts one clock's times to the timeline's. Clocks drift by milliseconds an
 * hour, so the offset is interpolated linearly between knots.
 *
 * @param error the largest possible error in nanoseconds, or empty if it is unknown
 */
record ClockOffset(NavigableMap<Long, Long> knots, OptionalLong error) {
  private static final int MIN_SAMPLES_PER_KNOT = 16;
  private static final long MIN_NANOS_PER_KNOT = 1_000_000_000;

  /**
   * The estimate of the offset from one collective. No rank finishes a collective before all have
   * started it, which gives a lower and an upper bound. All ranks finish at about the same time,
   * which gives the likely value.
   */
  record Sample(long time, long min, long likely, long max) {}

  static ClockOffset fixed(long offset, OptionalLong error) {
    return new ClockOffset(new TreeMap<>(Map.of(0L, offset)), error);
  }

  static ClockOffset from(List<Sample> unsorted) {
    List<Sample> samples = unsorted.stream().sorted(comparingLong(Sample::time)).toList();
    NavigableMap<Long, Long> knots = new TreeMap<>();
    long error = 0;
    for (int from = 0, to = 1; to <= samples.size(); to++) {
      List<Sample> window = samples.subList(from, to);
      if (to == samples.size()
          || (isEnoughForKnot(window) && isEnoughForKnot(samples.subList(to, samples.size())))) {
        long min = window.stream().mapToLong(Sample::min).max().orElseThrow();
        long max = window.stream().mapToLong(Sample::max).min().orElseThrow();
        long likely = median(window, Sample::likely);
        // The bounds cross if the clock drifted within the window by more than a call takes.
        long offset = min <= max ? Math.clamp(likely, min, max) : likely;
        knots.put(median(window, Sample::time), offset);
        error = Math.max(error, Math.max(Math.abs(offset - min), Math.abs(max - offset)));
        from = to;
      }
    }
    return new ClockOffset(knots, OptionalLong.of(error));
  }

  private static boolean isEnoughForKnot(List<Sample> samples) {
    return samples.size() >= MIN_SAMPLES_PER_KNOT
        && samples.getLast().time() - samples.getFirst().time() >= MIN_NANOS_PER_KNOT;
  }

  private static long median(List<Sample> samples, ToLongFunction<Sample> value) {
    return samples.stream().mapToLong(value).sorted().toArray()[samples.size() / 2];
  }

  long at(long time) {
    Map.Entry<Long, Long> before = knots.floorEntry(time);
    Map.Entry<Long, Long> after = knots.higherEntry(time);
    if (before == null || after == null) {
      return (before == null ? knots.firstEntry() : before).getValue();
    }
    double fraction = (double) (time - before.getKey()) / (after.getKey() - before.getKey());
    return before.getValue() + Math.round(fraction * (after.getValue() - before.getValue()));
  }
}
