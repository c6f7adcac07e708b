package io.jccl.cli.trace;

import static java.util.Comparator.comparingLong;
import static java.util.stream.Collectors.groupingBy;

import io.jccl.trace.Span.IssueMode;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;

/**
 * Records the intervals in which each thread may have been blocked in a call of any communicator.
 * Submitted sends and receives are ignored, because they can stay pending while no thread waits for
 * them.
 */
final class BlockedIntervals {
  private record Caller(String process, long thread) {
    Caller(TracedCall call) {
      this(call.file().header().process(), call.thread());
    }
  }

  /**
   * An interval that a thread spent inside calls, and the total length of all its earlier
   * intervals.
   */
  private record Interval(long start, long end, long blockedBefore) {}

  private final Map<Caller, NavigableMap<Long, Interval>> threads = new HashMap<>();

  BlockedIntervals(JobTrace job) {
    job.files().stream()
        .flatMap(file -> file.calls().stream())
        .filter(call -> call.isCollective() || call.mode() != IssueMode.SUBMITTED)
        .sorted(comparingLong(TracedCall::start))
        .collect(groupingBy(Caller::new))
        .forEach((caller, calls) -> threads.put(caller, intervals(calls)));
  }

  private static NavigableMap<Long, Interval> intervals(List<TracedCall> calls) {
    NavigableMap<Long, Interval> intervals = new TreeMap<>();
    long end = Long.MIN_VALUE;
    long total = 0;
    for (TracedCall call : calls) {
      long start = Math.max(end, call.start()); // The calls of a group overlap.
      if (call.end() > start) {
        end = call.end();
        intervals.put(start, new Interval(start, end, total));
        total += end - start;
      }
    }
    return intervals;
  }

  /**
   * Returns how long a call's thread was outside all calls between {@code since} and the start of
   * that call.
   */
  long unblockedNanosBefore(TracedCall call, long since) {
    NavigableMap<Long, Interval> intervals =
        threads.getOrDefault(new Caller(call), new TreeMap<>());
    return call.start()
        - since
        - (blockedNanosUntil(intervals, call.start()) - blockedNanosUntil(intervals, since));
  }

  private static long blockedNanosUntil(NavigableMap<Long, Interval> intervals, long time) {
    Map.Entry<Long, Interval> last = intervals.floorEntry(time);
    if (last == null) {
      return 0;
    }
    Interval interval = last.getValue();
    return interval.blockedBefore() + Math.min(time, interval.end()) - interval.start();
  }
}
