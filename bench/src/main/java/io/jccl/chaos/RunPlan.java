package io.jccl.chaos;

import io.jccl.Config;
import io.jccl.CudaDevice;
import io.jccl.chaos.Fault.Kind;
import io.jccl.chaos.Fault.Phase;
import java.time.Duration;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Everything that a seed decides, except for the steps of the {@link RandomProgram}.
 *
 * @param layout a letter for each rank, which names its machine
 * @param creator the rank that creates the id
 * @param followUp what happens while the survivors shrink
 */
record RunPlan(
    long seed, String layout, int creator, Fault fault, FollowUp followUp, MemoryKind memory) {
  /** The largest number of machines in a layout. In a partition, each takes a network namespace. */
  static final int MAX_MACHINES = 5;

  /** The emulator is slow, so few runs use it, and only small ones that need no time-out. */
  private static final int MAX_GPU_RANKS = 3;

  private static final int RUNS_PER_GPU_RUN = 4;

  private static final List<String> SHM_LAYOUTS = List.of("aa", "aaa", "aaaa", "aaaaa");
  private static final List<String> TCP_LAYOUTS = List.of("ab", "abc", "abcd", "abcde");
  private static final List<String> MIXED_LAYOUTS =
      List.of("aab", "aba", "abb", "aabb", "abab", "abca", "aaab", "aabbc", "ababa", "abcdd");

  /** What else the survivors of the fault must cope with. */
  sealed interface FollowUp {
    /** Every rank that can calls {@code shrink}. */
    record None() implements FollowUp {}

    /** The victim closes its communicator instead. */
    record VictimLeaves() implements FollowUp {}

    /** The ranks that are stopped or cut off shrink only when all other processes have ended. */
    record LateReturn() implements FollowUp {}

    /** Another rank is killed, {@code delayMicros} after it has called {@code shrink}. */
    record Death(int rank, int delayMicros) implements FollowUp {}
  }

  static RunPlan of(long seed) {
    SeededRandom random = new SeededRandom(seed);
    while (true) {
      String layout = random.pick(random.pick(List.of(SHM_LAYOUTS, TCP_LAYOUTS, MIXED_LAYOUTS)));
      int size = layout.length();
      Fault fault = Fault.draw(random, size);
      if (!fault.kind().cutsOff() || !SHM_LAYOUTS.contains(layout)) {
        int creator = random.below(size);
        return new RunPlan(
            seed,
            layout,
            creator,
            fault,
            followUp(random, fault, size),
            memory(random, fault, size));
      }
    }
  }

  private static MemoryKind memory(SeededRandom random, Fault fault, int size) {
    boolean fits = size <= MAX_GPU_RANKS && !fault.kind().cutsOff() && !fault.needsTimeout();
    return fits && random.oneIn(RUNS_PER_GPU_RUN)
        ? random.pick(List.of(MemoryKind.GPU, MemoryKind.GPU_ON_STREAMS))
        : MemoryKind.HOST;
  }

  private static FollowUp followUp(SeededRandom random, Fault fault, int size) {
    boolean allWillShrink = fault.phase() == Phase.CALL || fault.phase() == Phase.SPLIT;
    boolean separates = fault.kind().cutsOff() || fault.kind() == Kind.STOP;
    if (allWillShrink && separates && random.oneIn(3)) {
      return new FollowUp.LateReturn();
    }
    if (allWillShrink && size > 2 && !fault.kind().cutsOff() && random.oneIn(4)) {
      return new FollowUp.Death(random.other(fault.victim(), size), random.logUniform(200, 60_000));
    }
    boolean mayLeave = fault.kind() != Kind.KILL && !separates;
    return mayLeave && random.oneIn(3) ? new FollowUp.VictimLeaves() : new FollowUp.None();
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

  boolean isVictimOf(Kind kind, int rank) {
    return fault.kind() == kind && fault.victim() == rank;
  }

  boolean killsInShrink(int rank) {
    return followUp instanceof FollowUp.Death death && death.rank() == rank;
  }

  boolean kills(int rank) {
    return isVictimOf(Kind.KILL, rank) || killsInShrink(rank);
  }

  /**
   * Whether the fault keeps two ranks from reaching each other. A partition cuts off a whole
   * machine.
   */
  boolean separates(int rank, int other) {
    return isCutOff(rank) != isCutOff(other);
  }

  boolean returnsLate(int rank) {
    return followUp instanceof FollowUp.LateReturn && isCutOff(rank);
  }

  boolean endsEarly(int rank) {
    return followUp instanceof FollowUp.LateReturn && !isCutOff(rank);
  }

  private boolean isCutOff(int rank) {
    return fault.kind().cutsOff()
        ? machineOf(rank) == machineOf(fault.victim())
        : isVictimOf(Kind.STOP, rank);
  }

  boolean needsTimeout() {
    return fault.needsTimeout();
  }

  /** Runs that need no time-out keep the default, so that waiting for it counts as a hang. */
  Config config(int rank, Duration timeout) {
    Config.Builder config = Config.builder();
    if (!SHM_LAYOUTS.contains(layout)) {
      config.set("NCCL_HOSTID", layout.substring(rank, rank + 1));
    }
    if (memory != MemoryKind.HOST) {
      config.device(CudaDevice.of(0));
    }
    return (needsTimeout() ? config.timeout(timeout) : config).build();
  }

  @Override
  public String toString() {
    String followUpText =
        switch (followUp) {
          case FollowUp.None _ -> "";
          case FollowUp.VictimLeaves _ -> "; the victim then leaves";
          case FollowUp.LateReturn _ -> "; the victim returns after the others have ended";
          case FollowUp.Death(int rank, int micros) ->
              "; kill of rank %d, %d us into shrink".formatted(rank, micros);
        };
    return "seed %d: machines %s, %s, id from rank %d; %s%s"
        .formatted(seed, layout, memory, creator, fault, followUpText);
  }
}
