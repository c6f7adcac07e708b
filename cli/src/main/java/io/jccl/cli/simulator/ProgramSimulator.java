package io.jccl.cli.simulator;

import io.jccl.program.ChunkLayout;
import io.jccl.program.FifoAccess;
import io.jccl.program.GpuPlanModel;
import io.jccl.program.GpuTopology;
import io.jccl.program.Program;
import io.jccl.program.ProgramStep;
import io.jccl.program.ReduceCopy;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntBinaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * Predicts the time of GPU programs on identical machines, by following each step and message over
 * bounded FIFOs. A step takes as long as its thread blocks, or its stores to local peers, need. An
 * adapter sends one message at a time, and receives one at a time.
 *
 * <p>All rails do the same, so only the first is followed between machines, and the others are
 * taken to be on time. Of most machines it needs only the first rank. A message from a local peer
 * is then due when that rank's own message to the mirror image of that peer is. The ranks of a
 * root's machine differ, so all of them run.
 */
final class ProgramSimulator {
  private static final int HISTORY = 2 * Program.SLOTS;

  /** The times of the last messages of one FIFO. */
  private static final class Fifo {
    double[] sentAt = new double[HISTORY];
    double[] releasedAt = new double[HISTORY];
    int sent;
    int released;
    @Nullable Rank waiter;
  }

  /** A step, with the FIFO of each of its accesses. Accesses that are not timed have none. */
  private record Step(ProgramStep step, List<@Nullable Fifo> fifos) {}

  private static final class Rank {
    final List<Step> steps = new ArrayList<>();

    /** The iterations in which a step may be due. In a long chain, these are few of all. */
    int[] iterations = {};

    int machine;
    int slices;
    int slice;
    int blocks;
    double time;
    double sendsUntil;
    double receivesUntil;
    double receivesLocallyUntil;
  }

  private final GpuTopology topology;
  private final ChunkLayout layout;
  private final long bytes;
  private final int localRanks;
  private final List<Rank> ranks = new ArrayList<>();
  private final Map<Long, Fifo> fifos = new HashMap<>();
  private final Deque<Rank> runnable = new ArrayDeque<>();

  /** {@code bytes} are those of the call's buffer, or of one part. */
  ProgramSimulator(GpuTopology topology, ChunkLayout layout, long bytes) {
    this.topology = topology;
    this.layout = layout;
    this.bytes = bytes;
    localRanks = topology.layout().size() / topology.layout().machines();
  }

  /**
   * Adds a rank.
   *
   * @param isWholeMachine whether all ranks of its machine are added
   * @param linkOf names the FIFO from one machine to another. If the machines do the same, one is
   *     enough, and FIFOs that are alike get one name.
   */
  void add(
      int number, Program program, int blocks, boolean isWholeMachine, IntBinaryOperator linkOf) {
    Rank rank = new Rank();
    rank.machine = number / localRanks;
    rank.blocks = blocks;
    rank.iterations = dueIterations(program);
    rank.slices = rank.iterations.length * program.steps().size() * layout.batch;
    for (ProgramStep step : program.steps()) {
      List<@Nullable Fifo> used = new ArrayList<>();
      for (FifoAccess access : step.fifos()) {
        used.add(
            isLocal(rank, access)
                ? localFifo(number, access, isWholeMachine)
                : networkFifo(number, access, linkOf));
      }
      rank.steps.add(new Step(step, used));
    }
    ranks.add(rank);
  }

  private int[] dueIterations(Program program) {
    int batches = Math.ceilDiv(layout.chunks, layout.batch);
    BitSet due = new BitSet();
    for (ProgramStep step : program.steps()) {
      step.timings().forEach(timing -> due.set(timing.lag(), timing.lag() + batches));
    }
    return due.stream().toArray();
  }

  private @Nullable Fifo localFifo(int number, FifoAccess access, boolean isWholeMachine) {
    int from = access.sends() ? number : access.peer();
    int to = access.sends() ? access.peer() : number;
    int distance = Math.floorMod(to - from, localRanks);
    if (isWholeMachine) {
      return fifo(-((long) from * localRanks + distance));
    }
    return access.pieces() == 0 ? null : fifo(-((long) number * localRanks + distance));
  }

  private @Nullable Fifo networkFifo(int number, FifoAccess access, IntBinaryOperator linkOf) {
    int from = (access.sends() ? number : access.peer()) / localRanks;
    int to = (access.sends() ? access.peer() : number) / localRanks;
    return number % localRanks == 0 ? fifo(linkOf.applyAsInt(from, to)) : null;
  }

  private Fifo fifo(long name) {
    return fifos.computeIfAbsent(name, _ -> new Fifo());
  }

  /** Returns when the last rank ends. */
  double seconds() {
    runnable.addAll(ranks);
    while (!runnable.isEmpty()) {
      Rank rank = runnable.remove();
      while (rank.slice < rank.slices && tryRun(rank)) {
        rank.slice++;
      }
    }
    if (ranks.stream().anyMatch(rank -> rank.slice < rank.slices)) {
      throw new IllegalStateException("the simulated programs wait for each other");
    }
    return ranks.stream().mapToDouble(rank -> rank.time).max().orElseThrow();
  }

  private boolean tryRun(Rank rank) {
    int index = rank.slice % layout.batch;
    Step step = rank.steps.get(rank.slice / layout.batch % rank.steps.size());
    int iteration = rank.iterations[rank.slice / layout.batch / rank.steps.size()];
    List<FifoAccess> accesses = step.step.fifos();
    int[] chunks = new int[accesses.size()];
    boolean isDue = false;
    for (int i = 0; i < chunks.length; i++) {
      chunks[i] = accesses.get(i).timing().chunkAt(layout, iteration, index);
      Fifo fifo = chunks[i] < 0 ? null : step.fifos.get(i);
      isDue |= chunks[i] >= 0;
      if (fifo != null && !isReady(rank, fifo, accesses.get(i))) {
        fifo.waiter = rank;
        return false;
      }
    }
    int operations = 0;
    double cost = 0;
    for (ReduceCopy operation : step.step.operations()) {
      int chunk = operation.timing().chunkAt(layout, iteration, index);
      if (chunk >= 0) {
        operations++;
        cost += (double) layout.messageBytes(1, chunk, bytes) * operation.cost();
      }
    }
    if (isDue || operations > 0) {
      run(rank, step, chunks, GpuPlanModel.stepSeconds(operations, cost / rank.blocks));
    }
    return true;
  }

  private boolean isReady(Rank rank, Fifo fifo, FifoAccess access) {
    return access.sends()
        ? fifo.sent - fifo.released < slotsOf(rank, access)
        : fifo.sent > fifo.released;
  }

  /** Between machines, each end has slots. */
  private int slotsOf(Rank rank, FifoAccess access) {
    return Program.SLOTS * (isLocal(rank, access) ? 1 : 2);
  }

  private boolean isLocal(Rank rank, FifoAccess access) {
    return access.peer() / localRanks == rank.machine;
  }

  private void run(Rank rank, Step step, int[] chunks, double work) {
    List<FifoAccess> accesses = step.step.fifos();
    double start = rank.time;
    double stores = 0;
    for (int i = 0; i < chunks.length; i++) {
      FifoAccess access = accesses.get(i);
      if (chunks[i] >= 0) {
        long length = layout.messageBytes(access.pieces(), chunks[i], bytes);
        double onLink = isLocal(rank, access) ? (double) length / topology.local().bandwidth() : 0;
        stores += access.sends() ? onLink : 0;
        Fifo fifo = step.fifos.get(i);
        start = Math.max(start, fifo == null ? 0 : readyAt(rank, fifo, access, length));
        if (!access.sends()) {
          // The peers store at the same time, but all through this rank's link.
          rank.receivesLocallyUntil += onLink;
          start = Math.max(start, rank.receivesLocallyUntil);
        }
      }
    }
    rank.time = start + Math.max(work, stores);
    for (int i = 0; i < chunks.length; i++) {
      Fifo fifo = chunks[i] < 0 ? null : step.fifos.get(i);
      if (fifo != null) {
        passOn(
            rank,
            fifo,
            accesses.get(i),
            layout.messageBytes(accesses.get(i).pieces(), chunks[i], bytes));
      }
    }
  }

  private double readyAt(Rank rank, Fifo fifo, FifoAccess access, long length) {
    double latency = (isLocal(rank, access) ? topology.local() : topology.network()).latency();
    if (access.sends()) {
      int freed = fifo.sent - slotsOf(rank, access);
      int left = fifo.sent - Program.SLOTS;
      return Math.max(
          freed < 0 ? 0 : fifo.releasedAt[freed % HISTORY] + latency,
          left < 0 ? 0 : fifo.sentAt[left % HISTORY] + latency);
    }
    double arrival = fifo.sentAt[fifo.released % HISTORY] + latency;
    if (!isLocal(rank, access)) {
      arrival = Math.max(arrival, rank.receivesUntil + wireSeconds(length));
      rank.receivesUntil = arrival;
    }
    return arrival;
  }

  private void passOn(Rank rank, Fifo fifo, FifoAccess access, long length) {
    if (!access.sends()) {
      fifo.releasedAt[fifo.released++ % HISTORY] = rank.time;
    } else if (isLocal(rank, access)) {
      fifo.sentAt[fifo.sent++ % HISTORY] = rank.time;
    } else {
      rank.sendsUntil = Math.max(rank.sendsUntil, rank.time) + wireSeconds(length);
      fifo.sentAt[fifo.sent++ % HISTORY] = rank.sendsUntil;
    }
    if (fifo.waiter != null) {
      runnable.add(fifo.waiter);
      fifo.waiter = null;
    }
  }

  private double wireSeconds(long length) {
    return (double) length / topology.network().bandwidth() + topology.network().perMessage();
  }
}
