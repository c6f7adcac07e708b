package io.jccl.program;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.plan.Plan;
import io.jccl.schedule.Algorithm;
import io.jccl.schedule.Move;
import io.jccl.schedule.RecursiveHalving;
import io.jccl.schedule.Schedule;
import io.jccl.schedule.TreeNode;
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
    ScheduleShape shape = model.shape(plan, call.kind);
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
      case TREE -> Math.min(2, plan.channels()) + (kind.hasRoot() ? 1 : 0);
      case DOUBLING, HALVING, PAT -> kind == CallKind.ALL_TO_ALL ? Long.MAX_VALUE : shape.blocks();
      case STAR, PAIRWISE -> Long.MAX_VALUE;
    };
  }

  Program compile(int rank, Call call, Plan plan, boolean usesPackets) {
    Algorithm algorithm = plan.algorithm();
    List<Channel> channels = new ArrayList<>();
    for (int index = 0; index < plan.channels(); index++) {
      channels.add(new Channel(rank, call, plan, index));
    }
    int minLag = channels.stream().mapToInt(Channel::minLag).min().orElseThrow();
    List<ProgramStep> steps = new ArrayList<>();
    if (model.hasRails) {
      List<List<ProgramStep>> each = channels.stream().map(one -> one.steps(minLag)).toList();
      steps = channels.getFirst().rails.compile(inTurns(each, algorithm, call.kind));
    } else {
      for (Channel channel : channels) {
        List<ProgramStep> more = channel.rails.compile(channel.steps(minLag));
        if (algorithm == Algorithm.RING && !steps.isEmpty()) {
          for (int i = 0; i < steps.size(); i++) {
            steps.get(i).merge(more.get(i));
          }
        } else {
          steps.addAll(more);
        }
      }
    }
    return usesPackets ? PacketProgram.of(steps) : new Program(steps, false);
  }

  /** Two rings alternate step by step. A tree's steps all work on different chunks anyway. */
  private List<ProgramStep> inTurns(
      List<List<ProgramStep>> channels, Algorithm algorithm, CallKind kind) {
    List<ProgramStep> steps = new ArrayList<>();
    if (algorithm == Algorithm.TREE) {
      channels.forEach(steps::addAll);
      return steps;
    }
    for (int i = 0; i < channels.getFirst().size(); i++) {
      for (List<ProgramStep> channel : channels) {
        steps.add(channel.get(i));
      }
    }
    // A ring's last step sends nothing, so the next batch starts before it. Two machines gain
    // nothing by that, because only half of their steps use the network.
    if (algorithm == Algorithm.RING && !kind.hasRoot() && hierarchy.machineCount() > 2) {
      for (int i = 0; i < channels.size(); i++) {
        steps.add(channels.size(), steps.removeLast().later());
      }
    }
    return steps;
  }

  /** One rank's schedule on one channel. */
  private final class Channel {
    final RailCompiler rails;
    private final int index;
    private final Schedule schedule;
    private final ToIntFunction<Move> lagOf;

    Channel(int rank, Call call, Plan plan, int index) {
      this.index = index;
      Algorithm algorithm = plan.algorithm();
      boolean isLine = model.usesLines(algorithm);
      Hierarchy order =
          isLine
              ? Hierarchy.flat(topology.lines().get(index))
              : algorithm == Algorithm.RING && !model.hasRails
                  ? Hierarchy.flat(topology.rings().get(index))
                  : hierarchy;
      int size = order.machineCount();
      int machine = order.machineOf(rank);
      int root = call.kind.hasRoot() ? order.machineOf(call.peer) : 0;
      int variant = isLine ? TreeNode.LINE : index % 2;
      int maxMessageBlocks = model.shape(plan, call.kind).maxMessageBlocks();
      schedule =
          algorithm.isRecursiveHalving()
              ? RecursiveHalving.schedule(call.kind, size, machine, maxMessageBlocks)
              : algorithm.schedule(call.kind, size, machine, root, variant);
      lagOf = PipelineLags.of(algorithm, call.kind, size, machine, root, variant);
      boolean hasRelays = model.relays.usesRelays(algorithm, call.kind, plan.channels());
      rails = new RailCompiler(order, call.kind, rank, call.peer, schedule.blocks(), hasRelays);
    }

    int minLag() {
      return schedule.steps().stream()
          .flatMap(List::stream)
          .filter(move -> move.kind() != Move.MoveKind.COPY)
          .mapToInt(lagOf)
          .min()
          .orElseThrow();
    }

    /** All channels of a rank must count their lags from the same one. */
    List<ProgramStep> steps(int firstLag) {
      return ScheduleCompiler.compile(schedule, index, move -> lagOf.applyAsInt(move) - firstLag);
    }
  }
}
