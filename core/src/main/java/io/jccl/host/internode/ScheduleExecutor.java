package io.jccl.host.internode;

import io.jccl.call.CallKind;
import io.jccl.call.Operation.PollResult;
import io.jccl.host.GrowableBuffer;
import io.jccl.memory.Region;
import io.jccl.schedule.Algorithm;
import io.jccl.schedule.BlockRange.BufferArea;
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
  private static final int CACHED_ROOTS = 16;

  private static final int ALGORITHMS = Algorithm.values().length;

  /**
   * The ranks that run the schedules: how many they are, this rank's index among them, and the
   * communicator rank for each index.
   */
  record Participants(int size, int self, IntUnaryOperator rankOf) {}

  @SuppressWarnings("ArrayRecordComponent")
  private record BoundSchedule(int root, int blocks, boolean usesScratch, BoundStep[] steps) {}

  private final ChannelResources resources;
  private final Participants participants;
  private final int channel;
  private final int tree;
  private final CallSegment segment = new CallSegment();
  private final GrowableBuffer scratch = new GrowableBuffer(Region::local);
  private final @Nullable BoundSchedule[] cache =
      new BoundSchedule[CallKind.values().length * ALGORITHMS * CACHED_ROOTS];
  private BoundSchedule current = new BoundSchedule(0, 1, false, new BoundStep[0]);
  private int step;

  /** Creates the executor for one slot of a pipeline in which this rank runs all slots. */
  ScheduleExecutor(ChannelResources resources, Participants participants, int slot) {
    this(resources, participants, slot, slot % 2);
  }

  /** {@code tree} says which of the two trees the channel uses. */
  ScheduleExecutor(ChannelResources resources, Participants participants, int channel, int tree) {
    this.resources = resources;
    this.participants = participants;
    this.channel = channel;
    this.tree = tree;
  }

  /**
   * Selects a schedule. The caller fills in the returned segment, and then calls {@link #begin}.
   */
  CallSegment load(CallKind kind, Algorithm algorithm, int root) {
    int index =
        (kind.ordinal() * ALGORITHMS + algorithm.ordinal()) * CACHED_ROOTS + root % CACHED_ROOTS;
    BoundSchedule cached = cache[index];
    if (cached == null || cached.root != root) {
      cached =
          bind(algorithm.schedule(kind, participants.size, participants.self, root, tree), root);
      cache[index] = cached;
    }
    current = cached;
    segment.blocks = cached.blocks;
    return segment;
  }

  private BoundSchedule bind(Schedule schedule, int root) {
    boolean usesScratch =
        schedule.steps().stream()
            .flatMap(List::stream)
            .anyMatch(move -> move.into().area() == BufferArea.SCRATCH);
    BoundStep[] steps =
        schedule.steps().stream()
            .map(moves -> new BoundStep(moves, resources, segment, channel, participants.rankOf))
            .toArray(BoundStep[]::new);
    return new BoundSchedule(root, schedule.blocks(), usesScratch, steps);
  }

  void begin() {
    segment.scratch.setContiguous(
        current.usesScratch ? scratch.atLeast(segment.totalBytes()) : null, 0);
    enterStep(0);
  }

  PollResult poll() {
    boolean moved = false;
    for (; step < current.steps.length; enterStep(step + 1)) {
      moved |= current.steps[step].poll();
      if (!current.steps[step].isDone()) {
        return moved ? PollResult.MOVED : PollResult.IDLE;
      }
      moved = true;
    }
    segment.clearBuffers();
    return PollResult.DONE;
  }

  boolean awaits(int rank) {
    return step < current.steps.length && current.steps[step].awaits(rank);
  }

  private void enterStep(int next) {
    step = next;
    if (next < current.steps.length) {
      current.steps[next].reset();
    }
  }

  @Override
  public void close() {
    scratch.close();
  }
}
