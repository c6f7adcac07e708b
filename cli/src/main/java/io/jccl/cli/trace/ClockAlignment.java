package io.jccl.cli.trace;

import static java.util.Objects.requireNonNull;

import io.jccl.cli.trace.ClockOffset.Clue;
import io.jccl.trace.TraceHeader;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;

/**
 * Puts all machines' times on one scale: nanoseconds since the job's first rank joined. A clock is
 * set by the collectives that it shares with one that is set already, or else by the calendar.
 */
final class ClockAlignment {
  private final Map<String, ClockOffset> offsets = new HashMap<>();

  /** For each clock, the one by which it was set in the end. */
  private final Map<String, String> origins = new HashMap<>();

  ClockAlignment(JobTrace job) {
    TraceHeader first = job.files().getFirst().header();
    for (TraceFile file : job.files()) {
      TraceHeader header = file.header();
      if (!offsets.containsKey(header.clock())) {
        long offset = header.openedEpochNanos() - first.openedEpochNanos() - header.openedNanos();
        OptionalLong error = offsets.isEmpty() ? OptionalLong.of(0) : OptionalLong.empty();
        offsets.put(header.clock(), ClockOffset.fixed(offset, error));
        spread(job);
        offsets.keySet().forEach(clock -> origins.putIfAbsent(clock, header.clock()));
      }
    }
  }

  private void spread(JobTrace job) {
    Map<String, List<Clue>> clues = new HashMap<>();
    do {
      clues.clear();
      job.teams()
          .forEach(
              communicator -> communicator.meetings().forEach(meeting -> gather(meeting, clues)));
      clues.forEach((clock, found) -> offsets.put(clock, ClockOffset.from(found)));
    } while (!clues.isEmpty());
  }

  private void gather(List<TracedCall> meeting, Map<String, List<Clue>> clues) {
    List<TracedCall> done = meeting.stream().filter(TracedCall::hasHeardFromAll).toList();
    Optional<TracedCall> anchor = done.stream().filter(this::isSet).findFirst();
    for (TracedCall call : done) {
      if (anchor.isPresent() && !isSet(call)) {
        long start = start(anchor.get());
        long end = end(anchor.get());
        clues
            .computeIfAbsent(call.clock(), _ -> new ArrayList<>())
            .add(new Clue(call.end(), start - call.end(), end - call.end(), end - call.start()));
      }
    }
  }

  private boolean isSet(TracedCall call) {
    return offsets.containsKey(call.clock());
  }

  long start(TracedCall call) {
    return call.start() + offset(call.clock()).at(call.start());
  }

  long end(TracedCall call) {
    return call.end() + offset(call.clock()).at(call.end());
  }

  /** Whether the times of some calls can be compared to better than a calendar's milliseconds. */
  boolean agreeOn(List<TracedCall> calls) {
    return calls.stream().map(call -> origins.get(call.clock())).distinct().count() == 1;
  }

  int count() {
    return offsets.size();
  }

  /** How far any clock may be off the one that it was set by; empty if one is set by calendar. */
  OptionalLong error() {
    return offsets.values().stream().anyMatch(offset -> offset.error().isEmpty())
        ? OptionalLong.empty()
        : offsets.values().stream().mapToLong(offset -> offset.error().orElseThrow()).max();
  }

  private ClockOffset offset(String clock) {
    return requireNonNull(offsets.get(clock));
  }
}
