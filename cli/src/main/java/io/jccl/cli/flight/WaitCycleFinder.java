package io.jccl.cli.flight;

import static java.util.stream.Collectors.joining;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.SequencedMap;
import java.util.SortedMap;

/**
 * Finds a cycle of ranks that waited for each other, by depth-first search. A rank that waits for
 * none of the remaining ranks is eliminated, so each rank and each call is discarded at most once.
 */
final class WaitCycleFinder {
  private static final int MOST_SHOWN = 8;

  private record Step(int rank, RecordedCall call, int awaited) {
    @Override
    public String toString() {
      return "rank " + rank + " waited for rank " + awaited + " in " + call;
    }
  }

  /**
   * The ranks that are not yet eliminated, each with the calls that may still lead to another such
   * rank.
   */
  private final Map<Integer, Deque<RecordedCall>> stuck = new HashMap<>();

  private final Deque<FlightRecord> byProgress;
  private final SequencedMap<Integer, Step> way = new LinkedHashMap<>();

  private WaitCycleFinder(Map<Integer, List<RecordedCall>> waits, List<FlightRecord> byProgress) {
    waits.forEach((rank, calls) -> stuck.put(rank, new ArrayDeque<>(calls)));
    this.byProgress = new ArrayDeque<>(byProgress);
  }

  /**
   * Describes a cycle, if there is one. The arguments are the lists that {@link WaitForGraph}
   * keeps.
   */
  static Optional<String> among(
      SortedMap<Integer, List<RecordedCall>> waits, List<FlightRecord> byProgress) {
    WaitCycleFinder search = new WaitCycleFinder(waits, byProgress);
    return waits.keySet().stream().flatMap(rank -> search.from(rank).stream()).findFirst();
  }

  private Optional<String> from(int start) {
    int rank = start;
    while (!way.containsKey(rank)) {
      Optional<Step> step = step(rank);
      if (step.isPresent()) {
        way.put(rank, step.get());
        rank = step.get().awaited();
      } else {
        stuck.remove(rank);
        if (way.isEmpty()) {
          return Optional.empty();
        }
        rank = way.pollLastEntry().getKey();
      }
    }
    return Optional.of(words(rank));
  }

  private Optional<Step> step(int rank) {
    for (Deque<RecordedCall> calls = stuck.get(rank);
        calls != null && !calls.isEmpty();
        calls.pop()) {
      RecordedCall call = calls.getFirst();
      Optional<Integer> awaited = awaited(call, rank);
      if (awaited.isPresent()) {
        return Optional.of(new Step(rank, call, awaited.get()));
      }
    }
    return Optional.empty();
  }

  private Optional<Integer> awaited(RecordedCall call, int caller) {
    if (!call.isCollective()) {
      return Optional.of(call.peer()).filter(stuck::containsKey);
    }
    // The calling rank is in both collections, so the queue never becomes empty.
    while (!stuck.containsKey(byProgress.getFirst().rank())) {
      byProgress.pop();
    }
    return Optional.of(byProgress.getFirst())
        .filter(last -> last.hasMissed(call, caller))
        .map(FlightRecord::rank);
  }

  private String words(int first) {
    List<Step> circle = way.values().stream().dropWhile(step -> step.rank() != first).toList();
    String rest = circle.size() > MOST_SHOWN ? "; and so on, " + circle.size() + " in all." : ".";
    return circle.stream().limit(MOST_SHOWN).map(Step::toString).collect(joining("; ", "", rest));
  }
}
