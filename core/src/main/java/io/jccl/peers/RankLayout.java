package io.jccl.peers;

import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntUnaryOperator;

/**
 * Which ranks share memory. Each such group is a <i>machine</i>, and machines are numbered by their
 * lowest ranks. A rank's <i>seat</i> is its number within its machine, and its <i>position</i> its
 * number among all ranks when they are sorted by machine.
 */
public final class RankLayout {
  private final int[] machineOf;
  private final int[] positionOf;
  private final int[] rankAt;
  private final int[] starts;

  /** Ranks with the same key are on one machine. */
  public RankLayout(int size, IntUnaryOperator keyOf) {
    Map<Integer, Integer> numbers = new HashMap<>();
    machineOf = new int[size];
    for (int rank = 0; rank < size; rank++) {
      numbers.putIfAbsent(keyOf.applyAsInt(rank), numbers.size());
      machineOf[rank] = numbers.getOrDefault(keyOf.applyAsInt(rank), 0);
    }
    starts = new int[numbers.size() + 1];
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

  /** The same, but with each machine of more ranks than that cut into about equal ones. */
  public RankLayout limitedTo(int most) {
    int[] seats = seats();
    return new RankLayout(
        size(),
        rank -> {
          int all = seats[machineOf[rank]];
          int each = Math.ceilDiv(all, Math.ceilDiv(all, most));
          return rankAt(machineOf[rank], seatOf(rank) / each * each);
        });
  }

  /** The layout of some of these ranks, numbered in the given order. */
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

  /** Whether two ranks are on the same machine. */
  public boolean areNeighbours(int one, int other) {
    return machineOf[one] == machineOf[other];
  }

  public int positionOf(int rank) {
    return positionOf[rank];
  }

  public int seatOf(int rank) {
    return positionOf[rank] - starts[machineOf[rank]];
  }

  public int rankAt(int machine, int seat) {
    return rankAt[starts[machine] + seat];
  }

  /** The position of a machine's first rank; for one past the last machine, the size. */
  public int startOf(int machine) {
    return starts[machine];
  }

  /** How many ranks each machine has. */
  public int[] seats() {
    int[] seats = new int[machines()];
    Arrays.setAll(seats, machine -> starts[machine + 1] - starts[machine]);
    return seats;
  }

  /** The ranks of this rank's machine, by seat. */
  public List<Integer> beside(int rank) {
    int machine = machineOf[rank];
    return Arrays.stream(rankAt, starts[machine], starts[machine + 1]).boxed().toList();
  }
}
