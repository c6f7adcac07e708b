package io.jccl.cli.flight;

import static java.util.stream.Collectors.joining;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.TreeSet;

/** Who waited for whom: a rank in an open call waits for all who had not begun their part in it. */
final class Waits {
  private static final int MOST_SHOWN = 8;

  private record Wait(Call call, List<Integer> absent) {}

  private final Flight flight;
  private final SortedMap<Integer, List<Wait>> waits = new TreeMap<>();

  Waits(Flight flight) {
    this.flight = flight;
    Map<Call, List<Integer>> absentFrom = new HashMap<>(); // which is the same for all callers
    for (FlightRecord record : flight.records()) {
      for (Call call : record.openCalls()) {
        List<Integer> absent =
            call.isCollective()
                ? absentFrom.computeIfAbsent(call, _ -> absent(call, record.rank()))
                : absent(call, record.rank());
        if (!absent.isEmpty()) {
          waits.computeIfAbsent(record.rank(), _ -> new ArrayList<>()).add(new Wait(call, absent));
        }
      }
    }
  }

  private List<Integer> absent(Call call, int caller) {
    return (call.isCollective() ? flight.records().stream() : flight.recordOf(call.peer()).stream())
        .filter(other -> other.hasMissed(call, caller))
        .map(FlightRecord::rank)
        .toList();
  }

  boolean isWaiting(int rank) {
    return waits.containsKey(rank);
  }

  /** The ranks that were waited for, and that waited for nobody. */
  List<Integer> latecomers() {
    TreeSet<Integer> awaited = new TreeSet<>();
    waits.values().forEach(own -> own.forEach(wait -> awaited.addAll(wait.absent())));
    awaited.removeAll(waits.keySet());
    return List.copyOf(awaited);
  }

  /** Ranks that waited for each other in a circle, in words. */
  Optional<String> circle() {
    // Strike out whoever waits for none of the rest. From those who remain, any way leads round.
    TreeSet<Integer> stuck = new TreeSet<>(waits.keySet());
    boolean struck = true;
    while (struck) {
      struck = stuck.removeIf(rank -> step(rank, stuck).isEmpty());
    }
    if (stuck.isEmpty()) {
      return Optional.empty();
    }
    Map<Integer, Step> way = new LinkedHashMap<>();
    int rank = stuck.first();
    while (!way.containsKey(rank)) {
      Step step = step(rank, stuck).orElseThrow();
      way.put(rank, step);
      rank = step.awaited();
    }
    int start = rank;
    List<Step> circle = way.values().stream().dropWhile(step -> step.rank() != start).toList();
    String rest = circle.size() > MOST_SHOWN ? "; and so on, " + circle.size() + " in all." : ".";
    return Optional.of(
        circle.stream().limit(MOST_SHOWN).map(Step::toString).collect(joining("; ", "", rest)));
  }

  private record Step(int rank, Call call, int awaited) {
    @Override
    public String toString() {
      return "rank " + rank + " waited for rank " + awaited + " in " + call;
    }
  }

  private Optional<Step> step(int rank, Set<Integer> among) {
    for (Wait wait : waits.getOrDefault(rank, List.of())) {
      for (int absent : wait.absent()) {
        if (among.contains(absent)) {
          return Optional.of(new Step(rank, wait.call(), absent));
        }
      }
    }
    return Optional.empty();
  }
}
