package io.jccl.chaos;

import io.jccl.Config;
import io.jccl.CudaDevice;
import io.jccl.chaos.Fault.Kind;
import io.jccl.chaos.Fault.Moment;
import java.time.Duration;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Everything that a seed decides, except for the steps of the {@link RandomProgram}.
 *
 * @param layout a letter for each rank, which names its machine
 * @param creator the rank that creates the id
 * @param sequel what happens while the survivors shrink
 */
record RunPlan(
    long seed, String layout, int creator, Fault fault, Sequel sequel, MemoryKind memory) {
  /** The largest number of machines in a layout. In a partition, each takes a network namespace. */
  static final int MOST_MACHINES = 5;

  /** The emulator is slow, so few runs use it, and only small ones that need no time-out. */
  private static final int MOST_GPU_RANKS = 3;

  private static final int RUNS_PER_GPU_RUN = 4;

  private static final List<String> MEMORY = List.of("aa", "aaa", "aaaa", "aaaaa");
  private static final List<String> TCP = List.of("ab", "abc", "abcd", "abcde");
  private static final List<String> BOTH =
      List.of("aab", "aba", "abb", "aabb", "abab", "abca", "aaab", "aabbc", "ababa", "abcdd");

  /** What else the survivors of the fault must cope with. */
  sealed interface Sequel {
    /** Every rank that can calls {@code shrink}. */
    record None() implements Sequel {}

    /** The victim closes its communicator instead. */
    record VictimLeaves() implements Sequel {}

    /** The ranks that are stopped or cut off shrink only when all other processes have ended. */
    record LateReturn() implements Sequel {}

    /** Another rank is killed, {@code delayMicros} after it has called {@code shrink}. */
    record Death(int rank, int delayMicros) implements Sequel {}
  }

  static RunPlan of(long seed) {
    SeededRandom random = new SeededRandom(seed);
    while (true) {
      String layout = random.pick(random.pick(List.of(MEMORY, TCP, BOTH)));
      int size = layout.length();
      Fault fault = Fault.draw(random, size);
      if (!fault.kind().cutsOff() || !MEMORY.contains(layout)) {
        int creator = random.below(size);
        return new RunPlan(
            seed, layout, creator, fault, sequel(random, fault, size), memory(random, fault, size));
      }
    }
  }

  private static MemoryKind memory(SeededRandom random, Fault fault, int size) {
    boolean fits = size <= MOST_GPU_RANKS && !fault.kind().cutsOff() && !fault.needsTimeout();
    return fits && random.oneIn(RUNS_PER_GPU_RUN)
        ? random.pick(List.of(MemoryKind.GPU, MemoryKind.GPU_ON_STREAMS))
        : MemoryKind.HOST;
  }

  private static Sequel sequel(SeededRandom random, Fault fault, int size) {
    boolean allWillShrink = fault.moment() == Moment.CALL || fault.moment() == Moment.SPLIT;
    boolean separates = fault.kind().cutsOff() || fault.kind() == Kind.STOP;
    if (allWillShrink && separates && random.oneIn(3)) {
      return new Sequel.LateReturn();
    }
    if (allWillShrink && size > 2 && !fault.kind().cutsOff() && random.oneIn(4)) {
      return new Sequel.Death(random.other(fault.victim(), size), random.spread(200, 60_000));
    }
    boolean mayLeave = fault.kind() != Kind.KILL && !separates;
    return mayLeave && random.oneIn(3) ? new Sequel.VictimLeaves() : new Sequel.None();
  }

  int size() {
    return layout.length();
  }

  List<Integer> ranks() {
    return IntStream.range(0, size()).boxed().toList();
  }

  int machineOf(int rank) {
    return layout.charAt(rank) - 'a';
  }

  boolean hits(Kind kind, int rank) {
    return fault.kind() == kind && fault.victim() == rank;
  }

  boolean killsInShrink(int rank) {
    return sequel instanceof Sequel.Death death && death.rank() == rank;
  }

  boolean kills(int rank) {
    return hits(Kind.KILL, rank) || killsInShrink(rank);
  }

  /**
   * Whether the fault keeps two ranks from reaching each other. A partition cuts off a whole
   * machine.
   */
  boolean separates(int rank, int other) {
    return isCutOff(rank) != isCutOff(other);
  }

  boolean returnsLate(int rank) {
    return sequel instanceof Sequel.LateReturn && isCutOff(rank);
  }

  boolean endsEarly(int rank) {
    return sequel instanceof Sequel.LateReturn && !isCutOff(rank);
  }

  private boolean isCutOff(int rank) {
    return fault.kind().cutsOff()
        ? machineOf(rank) == machineOf(fault.victim())
        : hits(Kind.STOP, rank);
  }

  boolean needsTimeout() {
    return fault.needsTimeout();
  }

  /** Runs that need no time-out keep the default, so that waiting for it counts as a hang. */
  Config config(int rank, Duration timeout) {
    Config.Builder config = Config.builder();
    if (!MEMORY.contains(layout)) {
      config.set("NCCL_HOSTID", layout.substring(rank, rank + 1));
    }
    if (memory != MemoryKind.HOST) {
      config.device(CudaDevice.of(0));
    }
    return (needsTimeout() ? config.timeout(timeout) : config).build();
  }

  @Override
  public String toString() {
    String then =
        switch (sequel) {
          case Sequel.None _ -> "";
          case Sequel.VictimLeaves _ -> "; the victim then leaves";
          case Sequel.LateReturn _ -> "; the victim returns after the others have ended";
          case Sequel.Death(int rank, int micros) ->
              "; kill of rank %d, %d us into shrink".formatted(rank, micros);
        };
    return "seed %d: machines %s, %s, id from rank %d; %s%s"
        .formatted(seed, layout, memory, creator, fault, then);
  }
}
