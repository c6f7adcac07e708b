package io.jccl.schedule;

/**
 * Who meets whom in a round for each power of two below the rank count: a rank sends that distance
 * one way, and receives from the other. After all rounds, in any order, it has heard of everyone.
 *
 * <p>If the count is itself a power of two, ranks meet in pairs instead. That needs half of the
 * connections, and a reply carries TCP's acknowledgement.
 */
record Butterfly(int size, int rank) {
  /** The distance of the widest round. */
  int widest() {
    return Integer.highestOneBit(size - 1);
  }

  int above(int distance) {
    return inPairs() ? rank ^ distance : (rank + distance) % size;
  }

  int below(int distance) {
    return inPairs() ? rank ^ distance : Math.floorMod(rank - distance, size);
  }

  /** How far this rank is above another. */
  int over(int other) {
    return inPairs() ? rank ^ other : Math.floorMod(rank - other, size);
  }

  /** The first of the consecutive ranks that a member reaches in the rounds below a distance. */
  int firstOfGroup(int member, int distance) {
    return inPairs() ? member & -distance : member;
  }

  private boolean inPairs() {
    return Integer.bitCount(size) == 1;
  }
}
