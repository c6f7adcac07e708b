package io.jccl.schedule;

/**
 * Gives a rank's peers in a logarithmic exchange, which has one round for each power of two below
 * the rank count. In a round, a rank sends to the rank at that distance on one side, and receives
 * from the other side. After all rounds, in any order, it has heard directly or indirectly from
 * every rank.
 *
 * <p>If the rank count is itself a power of two, ranks exchange in pairs instead. That needs half
 * as many connections, and TCP's acknowledgement travels with the reply.
 */
record Butterfly(int size, int rank) {
  /** Returns the largest distance of any round. */
  int maxDistance() {
    return Integer.highestOneBit(size - 1);
  }

  int above(int distance) {
    return isPairwise() ? rank ^ distance : (rank + distance) % size;
  }

  int below(int distance) {
    return isPairwise() ? rank ^ distance : Math.floorMod(rank - distance, size);
  }

  /** Returns the distance from another rank up to this one. */
  int distanceFrom(int other) {
    return isPairwise() ? rank ^ other : Math.floorMod(rank - other, size);
  }

  /**
   * Returns the first of the consecutive ranks that a rank reaches in the rounds below {@code
   * distance}.
   */
  int firstOfGroup(int member, int distance) {
    return isPairwise() ? member & -distance : member;
  }

  private boolean isPairwise() {
    return Integer.bitCount(size) == 1;
  }
}
