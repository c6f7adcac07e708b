package io.jccl.chaos;

import java.util.List;
import java.util.SplittableRandom;

/** Makes random choices that are the same in every process with the same seed. */
final class SeededRandom {
  private final SplittableRandom random;

  SeededRandom(long seed) {
    random = new SplittableRandom(seed);
  }

  /**
   * Returns a generator for one step of a program, which does not depend on how many numbers other
   * steps have drawn.
   */
  static SeededRandom forStep(long seed, int step) {
    return new SeededRandom(new SplittableRandom(seed).nextLong() + step);
  }

  int below(int limit) {
    return random.nextInt(limit);
  }

  /** Returns a number from {@code min} to {@code max}, inclusive. */
  int between(int min, int max) {
    return random.nextInt(min, max + 1);
  }

  /** Like {@link #between}, but every order of magnitude is equally likely. */
  int logUniform(int min, int max) {
    return (int) Math.round(min * Math.pow((double) max / min, random.nextDouble()));
  }

  boolean oneIn(int times) {
    return below(times) == 0;
  }

  /** Returns a rank below {@code size} other than {@code rank}. */
  int other(int rank, int size) {
    return (rank + between(1, size - 1)) % size;
  }

  <T> T pick(List<T> choices) {
    return choices.get(below(choices.size()));
  }
}
