package io.jccl.cli.trace;

import java.util.Arrays;
import java.util.List;

/**
 * Computes how late each rank of a communicator arrived at its collectives, relative to the median
 * rank. Only a rank's own delay counts: time that it spent inside earlier calls, held up by a peer
 * or a link, does not.
 */
final class ArrivalDelays {
  private static final long LEAST_NANOS = 10_000_000;
  private static final double LEAST_SHARE = 0.1;

  /**
   * A straggler's delay must be at least this multiple of the median delay. If all ranks are late
   * in turn, none is a straggler.
   */
  private static final int LEAST_FACTOR = 3;

  private final long[] nanos;
  private final long[] sortedNanos;
  private final int[] timesLast;
  private final long spanNanos;
  private final List<List<TracedCall>> meetings;

  ArrivalDelays(CommunicatorTrace communicator, ClockAlignment clocks, BlockedIntervals blocked) {
    int ranks = communicator.ranks().size();
    nanos = new long[ranks];
    timesLast = new int[ranks];
    meetings = communicator.meetings().stream().filter(clocks::agreeOn).toList();
    long[] previous =
        communicator.ranks().stream().mapToLong(r -> r.header().openedNanos()).toArray();
    long first = Long.MAX_VALUE;
    long last = Long.MIN_VALUE;
    for (List<TracedCall> meeting : meetings) {
      long[] starts = meeting.stream().mapToLong(clocks::start).sorted().toArray();
      for (int i = 0; i < ranks; i++) {
        TracedCall call = meeting.get(i);
        long lag = clocks.start(call) - starts[(ranks - 1) / 2];
        nanos[i] += lag > 0 ? Math.min(lag, blocked.freeBefore(call, previous[i])) : 0;
        timesLast[i] += clocks.start(call) == starts[ranks - 1] ? 1 : 0;
        previous[i] = call.start();
        last = Math.max(last, clocks.end(call));
      }
      first = Math.min(first, starts[0]);
    }
    spanNanos = meetings.isEmpty() ? 1 : Math.max(1, last - first);
    sortedNanos = Arrays.stream(nanos).sorted().toArray();
  }

  /** Returns the number of collectives that could be compared. */
  int compared() {
    return meetings.size();
  }

  /**
   * Returns a rank's total delay. In all methods, the index refers to {@link
   * CommunicatorTrace#ranks}.
   */
  long nanos(int index) {
    return nanos[index];
  }

  int timesLast(int index) {
    return timesLast[index];
  }

  /**
   * Returns whether most of a rank's collectives were enqueued on streams. A rank that enqueues
   * late may still be ahead of its GPU.
   */
  boolean isOnStreams(int index) {
    return 2 * meetings.stream().filter(each -> each.get(index).isEnqueued()).count() > compared();
  }

  /** Returns a rank's delay as a fraction of the time from the first collective to the last. */
  double share(int index) {
    return (double) nanos[index] / spanNanos;
  }

  boolean isStraggler(int index) {
    return nanos[index] >= LEAST_NANOS
        && share(index) >= LEAST_SHARE
        && nanos[index] >= LEAST_FACTOR * sortedNanos[(nanos.length - 1) / 2];
  }
}
