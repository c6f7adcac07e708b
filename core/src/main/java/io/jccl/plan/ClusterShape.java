package io.jccl.plan;

import io.jccl.call.CallKind;
import java.util.Collections;
import java.util.SortedMap;
import java.util.StringJoiner;
import java.util.TreeMap;

/**
 * Says how many machines a job has, and how many ranks are on each. The order of the machines is
 * left out, since launchers vary it.
 *
 * @param machinesByRanks for each number of ranks, how many machines have that many
 */
public record ClusterShape(SortedMap<Integer, Integer> machinesByRanks) {
  private static final int MAX_LEADERS = 4;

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

  public static ClusterShape uniform(int machines, int ranksPerMachine) {
    return new ClusterShape(new TreeMap<>(Collections.singletonMap(ranksPerMachine, machines)));
  }

  /**
   * Whether a collective's schedule runs among all ranks, rather than among one rank per machine.
   */
  public static boolean runsAmongAllRanks(CallKind kind) {
    return kind == CallKind.ALL_TO_ALL || kind == CallKind.GATHER || kind == CallKind.SCATTER;
  }

  public int machines() {
    return machinesByRanks.values().stream().mapToInt(count -> count).sum();
  }

  public int ranks() {
    return machinesByRanks.entrySet().stream().mapToInt(e -> e.getKey() * e.getValue()).sum();
  }

  public int maxRanksPerMachine() {
    return machinesByRanks.lastKey();
  }

  /** Returns the number of participants in a collective's schedule. */
  public int scheduleSize(CallKind kind) {
    return runsAmongAllRanks(kind) ? ranks() : machines();
  }

  /**
   * Returns how many ranks of each machine are leaders, which run schedules between the machines on
   * their own channels.
   */
  public int leadersPerMachine() {
    return Math.min(MAX_LEADERS, machinesByRanks.firstKey());
  }

  /**
   * Returns how many sets of channels share a call's segments: one per leader, or one if the
   * schedule runs among all ranks.
   */
  public int leadersPerMachine(CallKind kind) {
    return runsAmongAllRanks(kind) ? 1 : leadersPerMachine();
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

  /**
   * Returns how many ranks of a machine send to another machine, if every rank sends to the rank
   * {@code distance} above it.
   */
  public static int ranksSendingOffMachine(int distance, int size, int ranksPerMachine) {
    return Math.min(ranksPerMachine, Math.min(distance, size - distance));
  }
}
