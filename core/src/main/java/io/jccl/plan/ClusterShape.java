package io.jccl.plan;

import io.jccl.call.CallKind;
import java.util.Collections;
import java.util.SortedMap;
import java.util.StringJoiner;
import java.util.TreeMap;

/**
 * The shape of a job. The order of its machines is left out, since launchers vary it.
 *
 * @param machinesByRanks for each number of ranks, how many machines have it
 */
public record ClusterShape(SortedMap<Integer, Integer> machinesByRanks) {
  private static final int MOST_RAILS = 4;

  public ClusterShape {
    machinesByRanks = Collections.unmodifiableSortedMap(new TreeMap<>(machinesByRanks));
  }

  public static ClusterShape of(int[] ranksOnEachMachine) {
    SortedMap<Integer, Integer> counts = new TreeMap<>();
    for (int ranks : ranksOnEachMachine) {
      counts.merge(ranks, 1, Integer::sum);
    }
    return new ClusterShape(counts);
  }

  public static ClusterShape even(int machines, int ranksOnEach) {
    return new ClusterShape(new TreeMap<>(Collections.singletonMap(ranksOnEach, machines)));
  }

  /** The other collectives run their schedule among the machines. */
  public static boolean runsAmongAllRanks(CallKind kind) {
    return kind == CallKind.ALL_TO_ALL || kind == CallKind.GATHER || kind == CallKind.SCATTER;
  }

  public int machines() {
    return machinesByRanks.values().stream().mapToInt(count -> count).sum();
  }

  public int ranks() {
    return machinesByRanks.entrySet().stream().mapToInt(e -> e.getKey() * e.getValue()).sum();
  }

  public int mostRanksOnAMachine() {
    return machinesByRanks.lastKey();
  }

  /** How many take part in a collective's schedule. */
  public int scheduleSize(CallKind kind) {
    return runsAmongAllRanks(kind) ? ranks() : machines();
  }

  /** How many ranks of each machine run schedules among the machines, on channels of their own. */
  public int rails() {
    return Math.min(MOST_RAILS, machinesByRanks.firstKey());
  }

  /** How many sets of channels share a call's segments. */
  public int rails(CallKind kind) {
    return runsAmongAllRanks(kind) ? 1 : rails();
  }

  @Override
  public String toString() {
    StringJoiner text = new StringJoiner(" and ");
    machinesByRanks.forEach(
        (ranks, machines) -> text.add(count(machines, "machine") + " of " + count(ranks, "rank")));
    return text.toString();
  }

  private static String count(int number, String noun) {
    return number + " " + noun + (number == 1 ? "" : "s");
  }

  /** How many of a machine's ranks reach beyond it, if each sends a distance up. */
  public static int leavingMachine(int distance, int size, int ranksOnAMachine) {
    return Math.min(ranksOnAMachine, Math.min(distance, size - distance));
  }
}
