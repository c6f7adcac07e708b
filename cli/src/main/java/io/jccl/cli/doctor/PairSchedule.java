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
  private static final int MOST_ROUNDS_WITHIN = 32;

  private static final int MOST_ROUNDS_BETWEEN = 64;
  private static final int MOST_PARTNERS = 15;
  private static final int MOST_SEATS = 16;

  record Pair(int one, int other) {}

  private PairSchedule() {}

  static List<List<Pair>> rounds(RankLayout layout) {
    List<List<Pair>> rounds = new ArrayList<>();
    int[] seats = layout.ranksPerMachine();
    for (int machine = 0; machine < seats.length; machine++) {
      List<Pair> pairs = within(seats[machine]);
      for (int i = 0; i < pairs.size(); i++) {
        Pair pair = pairs.get(i);
        add(rounds, i, layout.rankAt(machine, pair.one()), layout.rankAt(machine, pair.other()));
      }
    }
    between(layout, rounds);
    return rounds;
  }

  /** Returns pairs of local ranks, the closest ranks first. */
  private static List<Pair> within(int seats) {
    return IntStream.range(1, seats)
        .boxed()
        .flatMap(gap -> IntStream.range(gap, seats).mapToObj(seat -> new Pair(seat - gap, seat)))
        .limit(MOST_ROUNDS_WITHIN)
        .toList();
  }

  /**
   * Adds the rounds between machines. Equal local ranks are paired, because each local rank may
   * have its own NIC.
   */
  private static void between(RankLayout layout, List<List<Pair>> rounds) {
    int[] seats = layout.ranksPerMachine();
    int turns = Math.min(MOST_SEATS, Arrays.stream(seats).max().orElseThrow());
    int partners = Math.min(MOST_PARTNERS, MOST_ROUNDS_BETWEEN / turns);
    for (int day = 0; day < Math.min(partners, circle(seats.length)); day++) {
      int first = rounds.size();
      for (Pair match : matches(seats.length, day)) {
        int ours = seats[match.one()];
        int theirs = seats[match.other()];
        for (int seat = 0; seat < Math.min(turns, Math.max(ours, theirs)); seat++) {
          add(
              rounds,
              first + seat,
              layout.rankAt(match.one(), seat % ours),
              layout.rankAt(match.other(), seat % theirs));
        }
      }
    }
  }

  /**
   * Machines are paired by the circle method for round-robin tournaments. Returns the odd number of
   * machines on the circle. If the total is even, the last machine stays at the centre.
   */
  private static int circle(int machines) {
    return (machines - 1) | 1;
  }

  private static List<Pair> matches(int machines, int day) {
    int circle = circle(machines);
    List<Pair> matches = new ArrayList<>();
    if (circle < machines) {
      matches.add(new Pair(day, circle));
    }
    for (int step = 1; step <= circle / 2; step++) {
      matches.add(new Pair((day + step) % circle, Math.floorMod(day - step, circle)));
    }
    return matches;
  }

  private static void add(List<List<Pair>> rounds, int round, int one, int other) {
    if (round == rounds.size()) {
      rounds.add(new ArrayList<>());
    }
    rounds.get(round).add(new Pair(one, other));
  }
}
