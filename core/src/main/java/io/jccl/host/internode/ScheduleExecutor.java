package io.jccl.host.internode;

import io.jccl.call.CallKind;
import io.jccl.call.Operation.Progress;
import io.jccl.memory.Region;
import io.jccl.schedule.Algorithm;
import io.jccl.schedule.BlockRange.Area;
import io.jccl.schedule.Schedule;
import java.util.List;
import java.util.function.IntUnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * Runs the schedules of one channel on the CPU, one segment at a time, over the channel's own
 * links.
 */
final class ScheduleExecutor implements AutoCloseable {
  /** The number of roots for which a bound schedule is cached, per collective and algorithm. */
  private static final int ROOTS_KEPT = 16;

  private static final int ALGORITHMS = Algorithm.values().length;

  /**
   * The ranks that run the schedules: how many they are, this rank's index among them, and the
   * communicator rank for each index.
   */
  record Crew(int size, int self, IntUnaryOperator rankOf) {}

  @SuppressWarnings("ArrayRecordComponent")
  private record Program(int root, int blocks, boolean usesScratch, BoundStep[] steps) {}

  private final ChannelResources shop;
  private final Crew crew;
  private final int number;
  private final int tree;
  private final CallSegment segment = new CallSegment();
  private final Workspace scratch = new Workspace(Region::local);
  private final @Nullable Program[] programs =
      new Program[CallKind.values().length * ALGORITHMS * ROOTS_KEPT];
  private Program program = new Program(0, 1, false, new BoundStep[0]);
  private int step;

  /**
   * Creates the executor for one slot of a pipeline. Slots alternate between the two trees,
   * whichever rank runs them.
   *
   * @param rails how many ranks of a machine share the slots
   */
  ScheduleExecutor(ChannelResources shop, Crew crew, int track, int rails) {
    this.shop = shop;
    this.crew = crew;
    number = track / rails;
    tree = track % 2;
  }

  /**
   * Selects a schedule. The caller fills in the returned segment, and then calls {@link #begin}.
   */
  CallSegment load(CallKind kind, Algorithm algorithm, int root) {
    int index =
        (kind.ordinal() * ALGORITHMS + algorithm.ordinal()) * ROOTS_KEPT + root % ROOTS_KEPT;
    Program known = programs[index];
    if (known == null || known.root != root) {
      known = bind(algorithm.schedule(kind, crew.size, crew.self, root, tree), root);
      programs[index] = known;
    }
    program = known;
    segment.blocks = known.blocks;
    return segment;
  }

  private Program bind(Schedule schedule, int root) {
    boolean usesScratch =
        schedule.steps().stream()
            .flatMap(List::stream)
            .anyMatch(move -> move.into().area() == Area.SCRATCH);
    BoundStep[] steps =
        schedule.steps().stream()
            .map(moves -> new BoundStep(moves, shop, segment, number, crew.rankOf))
            .toArray(BoundStep[]::new);
    return new Program(root, schedule.blocks(), usesScratch, steps);
  }

  void begin() {
    segment.scratch.packed(program.usesScratch ? scratch.atLeast(segment.totalBytes()) : null, 0);
    enter(0);
  }

  Progress poll() {
    boolean moved = false;
    for (; step < program.steps.length; enter(step + 1)) {
      moved |= program.steps[step].poll();
      if (!program.steps[step].isDone()) {
        return moved ? Progress.MOVED : Progress.IDLE;
      }
      moved = true;
    }
    segment.forget();
    return Progress.DONE;
  }

  boolean awaits(int rank) {
    return step < program.steps.length && program.steps[step].awaits(rank);
  }

  private void enter(int next) {
    step = next;
    if (next < program.steps.length) {
      program.steps[next].rewind();
    }
  }

  @Override
  public void close() {
    scratch.close();
  }
}
