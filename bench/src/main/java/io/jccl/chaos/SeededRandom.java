package io.jccl.chaos;

import java.util.List;
import java.util.SplittableRandom;

/** Random choices that every process makes alike. */
final class SeededRandom {
  private final SplittableRandom random;

  SeededRandom(long seed) {
    random = new SplittableRandom(seed);
  }

  /** Dice for one step of a program, which do not depend on how often others were thrown. */
  static SeededRandom forStep(long seed, int step) {
    return new SeededRandom(new SplittableRandom(seed).nextLong() + step);
  }

  int below(int limit) {
    return random.nextInt(limit);
  }

  /** From {@code least} to {@code most}, both included. */
  int between(int least, int most) {
    return random.nextInt(least, most + 1);
  }

  /** Like {@link #between}, but every order of magnitude is as likely. */
  int spread(int least, int most) {
    return (int) Math.round(least * Math.pow((double) most / least, random.nextDouble()));
  }

  boolean oneIn(int times) {
    return below(times) == 0;
  }

  /** A rank of {@code size} that is not {@code rank}. */
  int other(int rank, int size) {
    return (rank + between(1, size - 1)) % size;
  }

  <T> T pick(List<T> choices) {
    return choices.get(below(choices.size()));
  }
}
