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
  private static final int FEWEST_CLUES_A_KNOT = 16;
  private static final long FEWEST_NANOS_A_KNOT = 1_000_000_000;

  /**
   * The estimate of the offset from one collective. No rank finishes a collective before all have
   * started it, which gives a lower and an upper bound. All ranks finish at about the same time,
   * which gives the likely value.
   */
  record Clue(long time, long least, long likely, long most) {}

  static ClockOffset fixed(long offset, OptionalLong error) {
    return new ClockOffset(new TreeMap<>(Map.of(0L, offset)), error);
  }

  static ClockOffset from(List<Clue> unsorted) {
    List<Clue> clues = unsorted.stream().sorted(comparingLong(Clue::time)).toList();
    NavigableMap<Long, Long> knots = new TreeMap<>();
    long error = 0;
    for (int from = 0, to = 1; to <= clues.size(); to++) {
      List<Clue> window = clues.subList(from, to);
      if (to == clues.size() || (suffices(window) && suffices(clues.subList(to, clues.size())))) {
        long least = window.stream().mapToLong(Clue::least).max().orElseThrow();
        long most = window.stream().mapToLong(Clue::most).min().orElseThrow();
        long likely = median(window, Clue::likely);
        // The bounds cross if the clock drifted within the window by more than a call takes.
        long offset = least <= most ? Math.clamp(likely, least, most) : likely;
        knots.put(median(window, Clue::time), offset);
        error = Math.max(error, Math.max(Math.abs(offset - least), Math.abs(most - offset)));
        from = to;
      }
    }
    return new ClockOffset(knots, OptionalLong.of(error));
  }

  private static boolean suffices(List<Clue> clues) {
    return clues.size() >= FEWEST_CLUES_A_KNOT
        && clues.getLast().time() - clues.getFirst().time() >= FEWEST_NANOS_A_KNOT;
  }

  private static long median(List<Clue> clues, ToLongFunction<Clue> value) {
    return clues.stream().mapToLong(value).sorted().toArray()[clues.size() / 2];
  }

  long at(long time) {
    Map.Entry<Long, Long> before = knots.floorEntry(time);
    Map.Entry<Long, Long> after = knots.higherEntry(time);
    if (before == null || after == null) {
      return (before == null ? knots.firstEntry() : before).getValue();
    }
    double share = (double) (time - before.getKey()) / (after.getKey() - before.getKey());
    return before.getValue() + Math.round(share * (after.getValue() - before.getValue()));
  }
}
