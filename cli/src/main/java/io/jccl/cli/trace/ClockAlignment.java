package io.jccl.cli.trace;

import static java.util.Objects.requireNonNull;

import io.jccl.cli.trace.ClockOffset.Sample;
import io.jccl.trace.TraceHeader;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;

/**
 * Converts the times of all machines to one time base: nanoseconds since the job's first rank
 * joined. A clock is aligned through the collectives that it shares with an aligned clock, or by
 * wall-clock time if it shares none.
 */
final class ClockAlignment {
  private final Map<String, ClockOffset> offsets = new HashMap<>();

  /**
   * For each clock, the reference clock to which it was aligned, directly or through other clocks.
   */
  private final Map<String, String> referenceClocks = new HashMap<>();

  ClockAlignment(JobTrace job) {
    TraceHeader first = job.files().getFirst().header();
    for (TraceFile file : job.files()) {
      TraceHeader header = file.header();
      if (!offsets.containsKey(header.clock())) {
        long offset = header.openedEpochNanos() - first.openedEpochNanos() - header.openedNanos();
        OptionalLong error = offsets.isEmpty() ? OptionalLong.of(0) : OptionalLong.empty();
        offsets.put(header.clock(), ClockOffset.fixed(offset, error));
        propagateOffsets(job);
        offsets.keySet().forEach(clock -> referenceClocks.putIfAbsent(clock, header.clock()));
      }
    }
  }

  private void propagateOffsets(JobTrace job) {
    Map<String, List<Sample>> samples = new HashMap<>();
    do {
      samples.clear();
      job.communicators()
          .forEach(
              communicator ->
                  communicator
                      .collectives()
                      .forEach(collective -> collectSamples(collective, samples)));
      samples.forEach((clock, found) -> offsets.put(clock, ClockOffset.from(found)));
    } while (!samples.isEmpty());
  }

  private void collectSamples(List<TracedCall> collective, Map<String, List<Sample>> samples) {
    List<TracedCall> done = collective.stream().filter(TracedCall::synchronizesAllRanks).toList();
    Optional<TracedCall> anchor = done.stream().filter(this::isAligned).findFirst();
    for (TracedCall call : done) {
      if (anchor.isPresent() && !isAligned(call)) {
        long start = start(anchor.get());
        long end = end(anchor.get());
        samples
            .computeIfAbsent(call.clock(), _ -> new ArrayList<>())
            .add(new Sample(call.end(), start - call.end(), end - call.end(), end - call.start()));
      }
    }
  }

  private boolean isAligned(TracedCall call) {
    return offsets.containsKey(call.clock());
  }

  long start(TracedCall call) {
    return call.start() + offset(call.clock()).at(call.start());
  }

  long end(TracedCall call) {
    return call.end() + offset(call.clock()).at(call.end());
  }

  /**
   * Returns whether these calls share a reference clock, so that comparing their times does not
   * depend on wall clocks, which can be milliseconds apart.
   */
  boolean areComparable(List<TracedCall> calls) {
    return calls.stream().map(call -> referenceClocks.get(call.clock())).distinct().count() == 1;
  }

  int count() {
    return offsets.size();
  }

  /**
   * Returns the largest possible error of any clock relative to the clock that it was aligned to.
   * It is empty if a clock was aligned by wall-clock time.
   */
  OptionalLong error() {
    return offsets.values().stream().anyMatch(offset -> offset.error().isEmpty())
        ? OptionalLong.empty()
        : offsets.values().stream().mapToLong(offset -> offset.error().orElseThrow()).max();
  }

  private ClockOffset offset(String clock) {
    return requireNonNull(offsets.get(clock));
  }
}
