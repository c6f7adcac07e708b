package io.jccl.cli.trace;

import java.util.Arrays;
import java.util.List;

/**
 * Computes how late each rank of a communicator arrived at its collectives, relative to the median
 * rank. Only a rank's own delay counts: time that it spent inside earlier calls, held up by a peer
 * or a link, does not.
 */
final class ArrivalDelays {
  private static final long MIN_DELAY_NANOS = 10_000_000;
  private static final double MIN_DELAY_FRACTION = 0.1;

  /**
   * A straggler's delay must be at least this multiple of the median delay. If all ranks are late
   * in turn, none is a straggler.
   */
  private static final int MIN_FACTOR_OVER_MEDIAN = 3;

  private final long[] delayNanos;
  private final long[] sortedDelayNanos;
  private final int[] timesLast;
  private final long spanNanos;
  private final List<List<TracedCall>> collectives;

  ArrivalDelays(CommunicatorTrace communicator, ClockAlignment clocks, BlockedIntervals blocked) {
    int ranks = communicator.ranks().size();
    delayNanos = new long[ranks];
    timesLast = new int[ranks];
    collectives = communicator.collectives().stream().filter(clocks::areComparable).toList();
    long[] previous =
        communicator.ranks().stream().mapToLong(r -> r.header().openedNanos()).toArray();
    long first = Long.MAX_VALUE;
    long last = Long.MIN_VALUE;
    for (List<TracedCall> collective : collectives) {
      long[] starts = collective.stream().mapToLong(clocks::start).sorted().toArray();
      for (int i = 0; i < ranks; i++) {
        TracedCall call = collective.get(i);
        long lag = clocks.start(call) - starts[(ranks - 1) / 2];
        delayNanos[i] +=
            lag > 0 ? Math.min(lag, blocked.unblockedNanosBefore(call, previous[i])) : 0;
        timesLast[i] += clocks.start(call) == starts[ranks - 1] ? 1 : 0;
        previous[i] = call.start();
        last = Math.max(last, clocks.end(call));
      }
      first = Math.min(first, starts[0]);
    }
    spanNanos = collectives.isEmpty() ? 1 : Math.max(1, last - first);
    sortedDelayNanos = Arrays.stream(delayNanos).sorted().toArray();
  }

  /** Returns the number of collectives that could be compared. */
  int comparedCount() {
    return collectives.size();
  }

  /**
   * Returns a rank's total delay. In all methods, the index refers to {@link
   * CommunicatorTrace#ranks}.
   */
  long delayNanos(int index) {
    return delayNanos[index];
  }

  int timesLast(int index) {
    return timesLast[index];
  }

  /**
   * Returns whether most of a rank's collectives were enqueued on streams. A rank that enqueues
   * late may still be ahead of its GPU.
   */
  boolean isOnStreams(int index) {
    return 2 * collectives.stream().filter(each -> each.get(index).isEnqueued()).count()
        > comparedCount();
  }

  /** Returns a rank's delay as a fraction of the time from the first collective to the last. */
  double delayFraction(int index) {
    return (double) delayNanos[index] / spanNanos;
  }

  boolean isStraggler(int index) {
    return delayNanos[index] >= MIN_DELAY_NANOS
        && delayFraction(index) >= MIN_DELAY_FRACTION
        && delayNanos[index]
            >= MIN_FACTOR_OVER_MEDIAN * sortedDelayNanos[(delayNanos.length - 1) / 2];
  }
}
