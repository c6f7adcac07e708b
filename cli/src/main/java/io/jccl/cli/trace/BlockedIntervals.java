package io.jccl.cli.trace;

import static java.util.Comparator.comparingLong;
import static java.util.stream.Collectors.groupingBy;

import io.jccl.trace.Span.Way;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;

/**
 * When each thread may have been held up by calls, of any communicator. A submitted transfer does
 * not count, since it may be pending all along with nobody waiting for it.
 */
final class BlockedIntervals {
  private record Caller(String process, long thread) {
    Caller(TracedCall call) {
      this(call.file().header().process(), call.thread());
    }
  }

  /** A stretch inside calls, and how long all earlier ones took. */
  private record Stretch(long start, long end, long before) {}

  private final Map<Caller, NavigableMap<Long, Stretch>> threads = new HashMap<>();

  BlockedIntervals(JobTrace job) {
    job.files().stream()
        .flatMap(file -> file.calls().stream())
        .filter(call -> call.isCollective() || call.way() != Way.SUBMITTED)
        .sorted(comparingLong(TracedCall::start))
        .collect(groupingBy(Caller::new))
        .forEach((caller, calls) -> threads.put(caller, stretches(calls)));
  }

  private static NavigableMap<Long, Stretch> stretches(List<TracedCall> calls) {
    NavigableMap<Long, Stretch> stretches = new TreeMap<>();
    long end = Long.MIN_VALUE;
    long total = 0;
    for (TracedCall call : calls) {
      long start = Math.max(end, call.start()); // the calls of a group overlap
      if (call.end() > start) {
        end = call.end();
        stretches.put(start, new Stretch(start, end, total));
        total += end - start;
      }
    }
    return stretches;
  }

  /** How long the thread that made a call had been outside all calls, since an earlier time. */
  long freeBefore(TracedCall call, long since) {
    NavigableMap<Long, Stretch> stretches = threads.getOrDefault(new Caller(call), new TreeMap<>());
    return call.start() - since - (until(stretches, call.start()) - until(stretches, since));
  }

  private static long until(NavigableMap<Long, Stretch> stretches, long time) {
    Map.Entry<Long, Stretch> last = stretches.floorEntry(time);
    if (last == null) {
      return 0;
    }
    Stretch stretch = last.getValue();
    return stretch.before() + Math.min(time, stretch.end()) - stretch.start();
  }
}
