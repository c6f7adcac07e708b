package io.jccl.cli.doctor;

import io.jccl.peers.RankLayout;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Schedules in rounds the pairs of ranks that measure their link. A machine is in at most one pair
 * in a round, so the pair has that machine's memory and NICs to itself. In a small job all pairs
 * are measured. In a large job the number of rounds is capped, but each machine is still measured
 * against several others.
 */
final class PairSchedule {
  /** Enough for all pairs of 8 ranks, or for all adjacent pairs of 32 ranks. */
  private static final int MAX_LOCAL_ROUNDS = 32;

  private static final int MAX_REMOTE_ROUNDS = 64;
  private static final int MAX_PARTNER_MACHINES = 15;
  private static final int MAX_LOCAL_RANKS = 16;

  record Pair(int one, int other) {}

  private PairSchedule() {}

  static List<List<Pair>> rounds(RankLayout layout) {
    List<List<Pair>> rounds = new ArrayList<>();
    int[] ranksPerMachine = layout.ranksPerMachine();
    for (int machine = 0; machine < ranksPerMachine.length; machine++) {
      List<Pair> pairs = localPairs(ranksPerMachine[machine]);
      for (int i = 0; i < pairs.size(); i++) {
        Pair pair = pairs.get(i);
        add(rounds, i, layout.rankAt(machine, pair.one()), layout.rankAt(machine, pair.other()));
      }
    }
    addRemoteRounds(layout, rounds);
    return rounds;
  }

  /** Returns pairs of local ranks, the closest ranks first. */
  private static List<Pair> localPairs(int ranksPerMachine) {
    return IntStream.range(1, ranksPerMachine)
        .boxed()
        .flatMap(
            gap ->
                IntStream.range(gap, ranksPerMachine)
                    .mapToObj(localRank -> new Pair(localRank - gap, localRank)))
        .limit(MAX_LOCAL_ROUNDS)
        .toList();
  }

  /**
   * Adds the rounds between machines. Equal local ranks are paired, because each local rank may
   * have its own NIC.
   */
  private static void addRemoteRounds(RankLayout layout, List<List<Pair>> rounds) {
    int[] ranksPerMachine = layout.ranksPerMachine();
    int roundsPerPartner =
        Math.min(MAX_LOCAL_RANKS, Arrays.stream(ranksPerMachine).max().orElseThrow());
    int partners = Math.min(MAX_PARTNER_MACHINES, MAX_REMOTE_ROUNDS / roundsPerPartner);
    for (int rotation = 0;
        rotation < Math.min(partners, circleSize(ranksPerMachine.length));
        rotation++) {
      int first = rounds.size();
      for (Pair machinePair : machinePairs(ranksPerMachine.length, rotation)) {
        int oneSize = ranksPerMachine[machinePair.one()];
        int otherSize = ranksPerMachine[machinePair.other()];
        for (int localRank = 0;
            localRank < Math.min(roundsPerPartner, Math.max(oneSize, otherSize));
            localRank++) {
          add(
              rounds,
              first + localRank,
              layout.rankAt(machinePair.one(), localRank % oneSize),
              layout.rankAt(machinePair.other(), localRank % otherSize));
        }
      }
    }
  }

  /**
   * Machines are paired by the circle method for round-robin tournaments. Returns the odd number of
   * machines on the circle. If the total is even, the last machine stays at the centre.
   */
  private static int circleSize(int machines) {
    return (machines - 1) | 1;
  }

  private static List<Pair> machinePairs(int machines, int rotation) {
    int circleSize = circleSize(machines);
    List<Pair> machinePairs = new ArrayList<>();
    if (circleSize < machines) {
      machinePairs.add(new Pair(rotation, circleSize));
    }
    for (int step = 1; step <= circleSize / 2; step++) {
      machinePairs.add(
          new Pair((rotation + step) % circleSize, Math.floorMod(rotation - step, circleSize)));
    }
    return machinePairs;
  }

  private static void add(List<List<Pair>> rounds, int round, int one, int other) {
    if (round == rounds.size()) {
      rounds.add(new ArrayList<>());
    }
    rounds.get(round).add(new Pair(one, other));
  }
}
