package io.jccl.program;

import io.jccl.call.CallKind;
import io.jccl.peers.RankLayout;
import io.jccl.plan.ClusterShape;
import java.util.ArrayList;
import java.util.List;

/**
 * Divides a collective's data among <i>rails</i>. Rail r joins the ranks with local rank r, its
 * <i>leaders</i>, which run a schedule among the machines. There are as many rails as the smallest
 * machine has ranks.
 *
 * <p>A block of that schedule stands for some pieces, as many on every rail. If the call has parts,
 * block m of rail r has those of local ranks r, r + rails, and so on, of machine m. Where a machine
 * has no such rank, the piece stays empty. Otherwise the block is one slice of the buffer.
 */
final class Hierarchy {
  /** A rank that has a piece in a buffer, and the part of the buffer that it is in. */
  record Holder(int rank, int part) {}

  final int rails;
  final ClusterShape cluster;

  /** The ranks of each machine. */
  private final List<List<Integer>> machines;

  private final int maxRanks;

  private Hierarchy(List<List<Integer>> machines) {
    this.machines = machines;
    cluster = ClusterShape.of(machines.stream().mapToInt(List::size).toArray());
    rails = cluster.machinesByRanks().firstKey();
    maxRanks = cluster.maxRanksPerMachine();
  }

  static Hierarchy of(RankLayout layout) {
    List<List<Integer>> machines = new ArrayList<>();
    for (int machine = 0; machine < layout.machines(); machine++) {
      machines.add(layout.ranksOnMachineOf(layout.rankAt(machine, 0)));
    }
    return new Hierarchy(machines);
  }

  /** Has each rank act as a machine, so that the schedule runs among all ranks, in some order. */
  static Hierarchy flat(List<Integer> order) {
    return new Hierarchy(order.stream().map(List::of).toList());
  }

  int machineCount() {
    return machines.size();
  }

  int maxRanks() {
    return maxRanks;
  }

  List<Integer> ranksOf(int machine) {
    return machines.get(machine);
  }

  int machineOf(int rank) {
    int machine = 0;
    while (!machines.get(machine).contains(rank)) {
      machine++;
    }
    return machine;
  }

  /** Returns how many parts of one machine a rail carries. */
  int partsPerRail(CallKind kind) {
    return kind.hasParts() ? Math.ceilDiv(maxRanks, rails) : 1;
  }

  int piecesPerBlock(CallKind kind) {
    return partsPerRail(kind) * (kind == CallKind.ALL_TO_ALL ? maxRanks : 1);
  }

  /** Returns the most pieces that a rank sends to a local peer for one block of the schedule. */
  int piecesToLocalPeer(CallKind kind) {
    // A rank that is no leader gets all that a machine has for it from one peer.
    return kind == CallKind.ALL_TO_ALL && maxRanks > rails ? maxRanks : partsPerRail(kind);
  }

  /** Whether a machine's leaders need inputs of other ranks. */
  boolean inputsTravel(CallKind kind, int machine) {
    return ranksOf(machine).size() > (kind.gathers() && !kind.scatters() ? rails : 1);
  }

  /** Whether a machine's leaders get results for other ranks. */
  boolean outputsTravel(CallKind kind, int machine) {
    return ranksOf(machine).size() > (kind.scatters() ? rails : 1);
  }

  /** Returns the ranks of a machine whose inputs make up a piece of a block. */
  List<Holder> sources(CallKind kind, int root, int machine, int rail, int block, int piece) {
    if (kind == CallKind.ALL_TO_ALL) {
      return one(rankAt(machine, piece % maxRanks), owner(block, rail, piece / maxRanks));
    } else if (kind.gathers()) {
      return one(owner(block, rail, piece), 0);
    }
    int part = kind.scatters() ? owner(block, rail, piece) : 0;
    return kind.usesSendBuffer(false) ? all(machine, part) : one(root, part);
  }

  /** Returns the ranks of a machine whose outputs get a piece of a block. */
  List<Holder> targets(CallKind kind, int root, int machine, int rail, int block, int piece) {
    if (kind == CallKind.ALL_TO_ALL) {
      return one(owner(machine, rail, piece / maxRanks), rankAt(block, piece % maxRanks));
    } else if (kind.scatters()) {
      return one(owner(block, rail, piece), 0);
    }
    int part = kind.gathers() ? owner(block, rail, piece) : 0;
    return kind.usesRecvBuffer(false) ? all(machine, part) : one(root, part);
  }

  private int owner(int machine, int rail, int index) {
    return rankAt(machine, rail + index * rails);
  }

  /** Returns -1 if the machine has no such rank. */
  private int rankAt(int machine, int localRank) {
    return localRank < ranksOf(machine).size() ? ranksOf(machine).get(localRank) : -1;
  }

  private static List<Holder> one(int rank, int part) {
    return rank < 0 || part < 0 ? List.of() : List.of(new Holder(rank, part));
  }

  private List<Holder> all(int machine, int part) {
    List<Holder> holders = new ArrayList<>();
    for (int rank : ranksOf(machine)) {
      holders.addAll(one(rank, part));
    }
    return holders;
  }
}
