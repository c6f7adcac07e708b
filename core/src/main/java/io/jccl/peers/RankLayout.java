package io.jccl.peers;

import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntUnaryOperator;

/**
 * Describes which ranks share memory. Each such group is a <i>machine</i>, and machines are
 * numbered in the order of their lowest ranks. A rank's <i>local rank</i> is its index within its
 * machine. Its <i>position</i> is its index among all ranks when they are sorted by machine.
 */
public final class RankLayout {
  private final int[] machineOf;
  private final int[] positionOf;
  private final int[] rankAt;
  private final int[] starts;

  /** Creates a layout in which ranks with the same key are on one machine. */
  public RankLayout(int size, IntUnaryOperator keyOf) {
    Map<Integer, Integer> machineByKey = new HashMap<>();
    machineOf = new int[size];
    for (int rank = 0; rank < size; rank++) {
      machineByKey.putIfAbsent(keyOf.applyAsInt(rank), machineByKey.size());
      machineOf[rank] = machineByKey.getOrDefault(keyOf.applyAsInt(rank), 0);
    }
    starts = new int[machineByKey.size() + 1];
    positionOf = new int[size];
    for (int rank = 0; rank < size; rank++) {
      positionOf[rank] = starts[machineOf[rank] + 1]++;
    }
    for (int machine = 0; machine < machines(); machine++) {
      starts[machine + 1] += starts[machine];
    }
    rankAt = new int[size];
    for (int rank = 0; rank < size; rank++) {
      positionOf[rank] += starts[machineOf[rank]];
      rankAt[positionOf[rank]] = rank;
    }
  }

  public static RankLayout oneMachine(int size) {
    return new RankLayout(size, _ -> 0);
  }

  /**
   * Returns a layout in which each machine with more than {@code maxRanks} ranks is split into
   * machines of about equal size.
   */
  public RankLayout limitedTo(int maxRanks) {
    int[] ranksPerMachine = ranksPerMachine();
    return new RankLayout(
        size(),
        rank -> {
          int localSize = ranksPerMachine[machineOf[rank]];
          int groupSize = Math.ceilDiv(localSize, Math.ceilDiv(localSize, maxRanks));
          return rankAt(machineOf[rank], localRankOf(rank) / groupSize * groupSize);
        });
  }

  /** Returns the layout of a subset of the ranks, renumbered in the given order. */
  public RankLayout select(List<Integer> ranks) {
    return new RankLayout(ranks.size(), rank -> machineOf[ranks.get(rank)]);
  }

  public int size() {
    return machineOf.length;
  }

  public int machines() {
    return starts.length - 1;
  }

  public int machineOf(int rank) {
    return machineOf[rank];
  }

  /** Returns whether two ranks are on the same machine. */
  public boolean areLocalPeers(int one, int other) {
    return machineOf[one] == machineOf[other];
  }

  public int positionOf(int rank) {
    return positionOf[rank];
  }

  public int localRankOf(int rank) {
    return positionOf[rank] - starts[machineOf[rank]];
  }

  public int rankAt(int machine, int localRank) {
    return rankAt[starts[machine] + localRank];
  }

  /** Returns the position of a machine's first rank, or the size for one past the last machine. */
  public int startOf(int machine) {
    return starts[machine];
  }

  /** Returns the number of ranks on each machine. */
  public int[] ranksPerMachine() {
    int[] ranksPerMachine = new int[machines()];
    Arrays.setAll(ranksPerMachine, machine -> starts[machine + 1] - starts[machine]);
    return ranksPerMachine;
  }

  /** Returns the ranks on the same machine as {@code rank}, ordered by local rank. */
  public List<Integer> ranksOnMachineOf(int rank) {
    int machine = machineOf[rank];
    return Arrays.stream(rankAt, starts[machine], starts[machine + 1]).boxed().toList();
  }
}
