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
  private static final int MAX_SHOWN = 8;

  private record WaitEdge(int rank, RecordedCall call, int awaited) {
    @Override
    public String toString() {
      return "rank " + rank + " waited for rank " + awaited + " in " + call;
    }
  }

  /**
   * The ranks that are not yet eliminated, each with the calls that may still lead to another such
   * rank.
   */
  private final Map<Integer, Deque<RecordedCall>> remaining = new HashMap<>();

  private final Deque<FlightRecord> byProgress;
  private final SequencedMap<Integer, WaitEdge> path = new LinkedHashMap<>();

  private WaitCycleFinder(Map<Integer, List<RecordedCall>> waits, List<FlightRecord> byProgress) {
    waits.forEach((rank, calls) -> remaining.put(rank, new ArrayDeque<>(calls)));
    this.byProgress = new ArrayDeque<>(byProgress);
  }

  /**
   * Describes a cycle, if there is one. The arguments are the lists that {@link WaitForGraph}
   * keeps.
   */
  static Optional<String> find(
      SortedMap<Integer, List<RecordedCall>> waits, List<FlightRecord> byProgress) {
    WaitCycleFinder search = new WaitCycleFinder(waits, byProgress);
    return waits.keySet().stream().flatMap(rank -> search.searchFrom(rank).stream()).findFirst();
  }

  private Optional<String> searchFrom(int start) {
    int rank = start;
    while (!path.containsKey(rank)) {
      Optional<WaitEdge> edge = nextEdge(rank);
      if (edge.isPresent()) {
        path.put(rank, edge.get());
        rank = edge.get().awaited();
      } else {
        remaining.remove(rank);
        if (path.isEmpty()) {
          return Optional.empty();
        }
        rank = path.pollLastEntry().getKey();
      }
    }
    return Optional.of(describeCycle(rank));
  }

  private Optional<WaitEdge> nextEdge(int rank) {
    for (Deque<RecordedCall> calls = remaining.get(rank);
        calls != null && !calls.isEmpty();
        calls.pop()) {
      RecordedCall call = calls.getFirst();
      Optional<Integer> awaited = awaited(call, rank);
      if (awaited.isPresent()) {
        return Optional.of(new WaitEdge(rank, call, awaited.get()));
      }
    }
    return Optional.empty();
  }

  private Optional<Integer> awaited(RecordedCall call, int caller) {
    if (!call.isCollective()) {
      return Optional.of(call.peer()).filter(remaining::containsKey);
    }
    // The calling rank is in both collections, so the queue never becomes empty.
    while (!remaining.containsKey(byProgress.getFirst().rank())) {
      byProgress.pop();
    }
    return Optional.of(byProgress.getFirst())
        .filter(last -> last.hasNotStarted(call, caller))
        .map(FlightRecord::rank);
  }

  private String describeCycle(int first) {
    List<WaitEdge> cycle = path.values().stream().dropWhile(edge -> edge.rank() != first).toList();
    String rest = cycle.size() > MAX_SHOWN ? "; and so on, " + cycle.size() + " in all." : ".";
    return cycle.stream().limit(MAX_SHOWN).map(WaitEdge::toString).collect(joining("; ", "", rest));
  }
}
