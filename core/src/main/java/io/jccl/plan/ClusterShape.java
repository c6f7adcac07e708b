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
 * @param leaders the ranks of each machine that run the schedules of host collectives
 */
public record ClusterShape(SortedMap<Integer, Integer> machinesByRanks, Leaders leaders) {
  public ClusterShape {
    machinesByRanks = Collections.unmodifiableSortedMap(new TreeMap<>(machinesByRanks));
  }

  /** Creates the shape of machines with one adapter each. */
  ClusterShape(SortedMap<Integer, Integer> machinesByRanks) {
    this(machinesByRanks, Leaders.sharingOneAdapter(machinesByRanks.firstKey()));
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

  public ClusterShape ledBy(Leaders others) {
    return new ClusterShape(machinesByRanks, others);
  }

  /** Whether two shapes are equal apart from their adapters, which a tuning file does not list. */
  public boolean hasSameRanks(ClusterShape other) {
    return machinesByRanks.equals(other.machinesByRanks);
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
   * Returns how many sets of channels share a call's segments: one per leader, or one if the
   * schedule runs among all ranks.
   */
  public int leadersPerMachine(CallKind kind) {
    return runsAmongAllRanks(kind) ? 1 : leaders.count();
  }

  /** Returns how many adapters take a call's segments in turn. */
  int adaptersInTurn(CallKind kind) {
    return runsAmongAllRanks(kind) ? 1 : leaders.adapters();
  }

  /**
   * Returns the network that a batch of segments sees. Each segment uses one adapter, and the batch
   * ends with the busiest.
   */
  public NetworkModel networkOfBatch(NetworkModel network, CallKind kind, int segments) {
    int adapters = adaptersInTurn(kind);
    double usedShare = (double) segments / (Math.ceilDiv(segments, adapters) * adapters);
    return network.withBandwidth(usedShare * network.bandwidth());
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
