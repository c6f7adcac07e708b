package io.jccl.program;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.plan.Plan;
import io.jccl.schedule.Algorithm;
import io.jccl.schedule.Move;
import io.jccl.schedule.Schedule;
import java.util.ArrayList;
import java.util.List;
import java.util.function.ToIntFunction;

/**
 * Builds the programs that run a plan's schedule. The data may be spread over several channels:
 * rings through the ranks in different orders, which share their steps; or the two trees, or two
 * copies of a schedule between machines, which take turns and so hide each other's waits.
 */
final class ScheduledPrograms {
  /** Packets double the bytes, and each hop that needs no fence makes up for this many. */
  private static final int PACKET_BYTES_PER_HOP = 256 << 10;

  /** The fences that a call saves besides those of its hops. */
  private static final int EXTRA_HOPS = 3;

  private static final int MAX_PACKET_CHUNKS = 8;

  private final GpuTopology topology;
  private final Hierarchy hierarchy;
  private final GpuPlanModel model;

  ScheduledPrograms(GpuTopology topology, Hierarchy hierarchy, GpuPlanModel model) {
    this.topology = topology;
    this.hierarchy = hierarchy;
    this.model = model;
  }

  /** Sets a call's layout. Returns whether the call runs in packets. */
  boolean cut(Call call, Plan plan, ChunkLayout layout) {
    ScheduleShape shape = model.shape(plan.algorithm(), call.kind, plan.channels());
    int blocks = model.blocks(shape, call.kind, plan.channels());
    long piecesPerFifo = piecesPerFifo(call.kind, plan, shape);
    long slotBytes = topology.slots().packetData();
    long longest =
        topology.slots().packetSlots() * slotBytes / piecesPerFifo & -Program.WARP_PACKET_BYTES;
    long chunks = Math.ceilDiv(ChunkLayout.blockBytes(call.bytes(), blocks), Math.max(1, longest));
    long bytes = call.bytes() * (call.kind.hasParts() ? topology.layout().size() : 1);
    long maxBytes =
        (long) (shape.hops() + EXTRA_HOPS)
            * PACKET_BYTES_PER_HOP
            * topology.slots().packetSlots()
            / Program.SLOTS;
    if (longest > 0 && chunks <= MAX_PACKET_CHUNKS && bytes <= maxBytes) {
      layout.cutForPackets(call.bytes(), blocks, (int) Math.max(1, chunks));
      layout.messages = piecesPerFifo * layout.chunkBytes <= slotBytes ? 1 : Program.SLOTS;
      return true;
    }
    layout.cut(call.bytes(), blocks, plan.segmentBytes(), model.batch(shape));
    return false;
  }

  /** Returns the most pieces that a FIFO carries for one chunk, or more than fit in packets. */
  private long piecesPerFifo(CallKind kind, Plan plan, ScheduleShape shape) {
    // No program has more than two operations for each rank and channel, and a few empty messages.
    int ranks = hierarchy.machineCount();
    if (2 * (ranks + 2) * plan.channels() > Program.MAX_PACKET_OPERATIONS) {
      return Long.MAX_VALUE;
    }
    return switch (plan.algorithm()) {
      case RING -> kind.hasRoot() ? 1 : (long) shape.hops() * model.ringsPerLink(plan.channels());
      case TREE -> plan.channels() + (kind.hasRoot() ? 1 : 0);
      case DOUBLING, HALVING, PAT -> kind == CallKind.ALL_TO_ALL ? Long.MAX_VALUE : shape.blocks();
      case STAR, PAIRWISE -> Long.MAX_VALUE;
    };
  }

  Program compile(int rank, Call call, Plan plan, boolean usesPackets) {
    List<ProgramStep> steps =
        plan.algorithm() == Algorithm.RING && !model.hasRails && plan.channels() > 1
            ? rings(rank, call, plan)
            : steps(hierarchy, rank, call, plan.algorithm(), 0, plan.channels());
    return usesPackets ? PacketProgram.of(steps) : new Program(steps, false);
  }

  private List<ProgramStep> rings(int rank, Call call, Plan plan) {
    List<ProgramStep> all = steps(hierarchy, rank, call, Algorithm.RING, 0, 1);
    for (int channel = 1; channel < plan.channels(); channel++) {
      Hierarchy ring = Hierarchy.flat(topology.rings().get(channel));
      List<ProgramStep> more = steps(ring, rank, call, Algorithm.RING, channel, channel + 1);
      for (int i = 0; i < all.size(); i++) {
        all.get(i).merge(more.get(i));
      }
    }
    return all;
  }

  /** Returns the steps of some channels, which take turns. */
  private static List<ProgramStep> steps(
      Hierarchy hierarchy, int rank, Call call, Algorithm algorithm, int firstChannel, int end) {
    CallKind kind = call.kind;
    int size = hierarchy.machineCount();
    int machine = hierarchy.machineOf(rank);
    int root = kind.hasRoot() ? hierarchy.machineOf(call.peer) : 0;
    List<Schedule> schedules = new ArrayList<>();
    List<ToIntFunction<Move>> lags = new ArrayList<>();
    int minLag = Integer.MAX_VALUE;
    for (int channel = firstChannel; channel < end; channel++) {
      schedules.add(algorithm.schedule(kind, size, machine, root, channel % 2));
      lags.add(MoveLags.of(algorithm, kind, size, machine, root, channel % 2));
      minLag = Math.min(minLag, minLag(schedules.getLast(), lags.getLast()));
    }
    int shift = minLag;
    List<List<ProgramStep>> channels = new ArrayList<>();
    for (int i = 0; i < schedules.size(); i++) {
      ToIntFunction<Move> lagOf = lags.get(i);
      channels.add(
          ScheduleCompiler.compile(
              schedules.get(i), firstChannel + i, move -> lagOf.applyAsInt(move) - shift));
    }
    List<ProgramStep> steps = new ArrayList<>();
    if (algorithm == Algorithm.TREE) {
      channels.forEach(steps::addAll);
    } else {
      for (int i = 0; i < channels.getFirst().size(); i++) {
        for (List<ProgramStep> channel : channels) {
          steps.add(channel.get(i));
        }
      }
    }
    return new RailCompiler(hierarchy, kind, rank, call.peer, schedules.getFirst().blocks())
        .compile(steps);
  }

  private static int minLag(Schedule schedule, ToIntFunction<Move> lagOf) {
    return schedule.steps().stream()
        .flatMap(List::stream)
        .filter(move -> move.kind() != Move.MoveKind.COPY)
        .mapToInt(lagOf)
        .min()
        .orElseThrow();
  }
}
