package io.jccl.host.internode;

import static io.jccl.call.CallKind.ALL_GATHER;
import static io.jccl.call.CallKind.BROADCAST;
import static io.jccl.call.CallKind.REDUCE;
import static io.jccl.call.CallKind.REDUCE_SCATTER;
import static java.util.Objects.requireNonNull;

import io.jccl.DataType;
import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.call.ReduceOpKind;
import io.jccl.host.HostContext;
import io.jccl.host.SegmentCopy;
import io.jccl.host.direct.DirectCollective;
import io.jccl.host.internode.ScheduleExecutor.Crew;
import io.jccl.memory.AbstractBuffer;
import io.jccl.memory.HostBuffer;
import io.jccl.memory.Region;
import io.jccl.peers.LocalPeers;
import io.jccl.peers.RankLayout;
import io.jccl.plan.ClusterShape;
import io.jccl.plan.Plan;
import io.jccl.plan.Planner;
import io.jccl.reduce.Average;
import io.jccl.reduce.BFloat16Codec;
import io.jccl.settings.Compression;
import io.jccl.settings.Settings;
import java.lang.foreign.MemorySegment;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Runs a collective in two levels: direct collectives within each machine, and a schedule between
 * the machines.
 *
 * <p>Each segment is reduced or gathered into the staging buffer of one rank per machine, its
 * <i>leader</i>. The leaders run the schedule on their staging buffers, and then distribute the
 * result to their local peers. So the network carries as much as if each machine had one rank. The
 * first few local ranks take turns as the leader. In a staging buffer, the parts are ordered by
 * their ranks' positions in the layout, so that those of one machine are contiguous.
 */
final class HierarchicalCollective extends PipelinedCollective<HierarchicalCollective.Rail> {
  /** A slot whose exchange is run by the same local rank on every machine. */
  static final class Rail extends Track {
    final int seat;
    final Workspace hold;
    final Workspace compressed = new Workspace(Region::local);

    Rail(ScheduleExecutor executor, int seat, LocalPeers localPeers) {
      super(executor);
      this.seat = seat;
      hold = new Workspace(localPeers::allocate);
    }

    @Override
    public void close() {
      super.close();
      hold.close();
      compressed.close();
    }
  }

  private final DirectCollective direct;
  private final LocalPeers localPeers;
  private final RankLayout layout;
  private final int machine;
  private final int[] starts;
  private final int rails;
  private final int mostChannels;
  private final boolean mayCompress;
  private final BFloat16Codec codec = new BFloat16Codec();
  private final Average mean;

  /** This rank's own copy of all parts of a segment, ordered by position. */
  private final Workspace parts;

  /** The current direct collective. It carries the signature of the whole call. */
  private final Call inner = new Call();

  private Plan plan;
  private boolean compresses;

  HierarchicalCollective(
      HostContext context, ChannelResources shop, Planner planner, DirectCollective direct) {
    super(context, shop, planner);
    this.direct = direct;
    localPeers = context.peers().localPeers();
    layout = context.peers().layout();
    machine = layout.machineOf(shop.rank());
    starts = IntStream.rangeClosed(0, layout.machines()).map(layout::startOf).toArray();
    rails = ClusterShape.of(layout.ranksPerMachine()).rails();
    mayCompress = context.settings().get(Settings.COMPRESSION) == Compression.BF16;
    mostChannels = context.settings().channels(Integer.MAX_VALUE);
    mean = new Average(size);
    parts = new Workspace(localPeers::allocate);
    plan = planner.plan(CallKind.BARRIER, 0);
  }

  /**
   * Whether a call's data is scaled or compressed for the exchange. That needs a staging buffer
   * even on a machine with one rank.
   */
  boolean transforms(Call call) {
    return call.op == ReduceOpKind.AVG || call.op == ReduceOpKind.PRE_MUL_SUM || compresses(call);
  }

  private boolean compresses(Call call) {
    return mayCompress
        && call.kind.reduces()
        && call.type == DataType.FLOAT32
        && opBetweenMachines(call) == ReduceOpKind.SUM
        && bytesOf(call) >= Compression.LEAST_BYTES;
  }

  private static ReduceOpKind opBetweenMachines(Call call) {
    return call.op == ReduceOpKind.AVG || call.op == ReduceOpKind.PRE_MUL_SUM
        ? ReduceOpKind.SUM
        : call.op;
  }

  private static CallKind kindOf(Call call) {
    return call.kind == CallKind.ALL_TO_ALL_UNEVEN ? CallKind.BARRIER : call.kind;
  }

  @Override
  Rail newTrack(int index) {
    int seat = index % rails;
    Crew crew = new Crew(layout.machines(), machine, other -> layout.rankAt(other, seat));
    return new Rail(new ScheduleExecutor(shop, crew, index, rails), seat, localPeers);
  }

  @Override
  public void start(Call call) {
    compresses = compresses(call);
    plan = choose(call, kindOf(call), bytesOf(call) / (compresses ? 2 : 1));
    // More segments in flight keep the network busy while others are being converted.
    int channels = compresses ? Math.min(2 * plan.channels(), mostChannels) : plan.channels();
    cut(call, plan, channels * rails);
  }

  @Override
  void startOpening(Rail rail) {
    HostBuffer hold = holds(rail) ? hold(rail) : null;
    switch (call.kind) {
      case ALL_REDUCE, REDUCE -> reduceInto(hold, rail, call.send, rail.at);
      case REDUCE_SCATTER -> reduceInto(hold, rail, pack(rail), 0);
      case ALL_GATHER -> {
        prepare(CallKind.GATHER, rail.seat, call.send, hold);
        direct.start(inner, rail.bytes, rail.at, starts[machine] * rail.bytes);
      }
      default -> {
        prepare(BROADCAST, hasRoot() ? layout.localRankOf(call.peer) : 0, call.send, hold);
        direct.start(inner, hasRoot() ? rail.bytes : 0, rail.at, 0);
      }
    }
  }

  private void reduceInto(
      @Nullable HostBuffer hold, Rail rail, @Nullable AbstractBuffer data, long at) {
    prepare(REDUCE, rail.seat, data, hold);
    inner.op = call.op;
    inner.scalar = call.scalar;
    if (call.op == ReduceOpKind.AVG) {
      inner.op = call.type.isFloatingPoint() ? ReduceOpKind.PRE_MUL_SUM : ReduceOpKind.SUM;
      inner.scalar = mean.scalar();
    }
    direct.start(inner, wholeBytes(rail), at, 0);
  }

  @Override
  boolean startCrossing(Rail rail) {
    forget();
    if (!holds(rail)) {
      return false;
    }
    HostBuffer data = hold(rail);
    long bytes = compresses ? rail.bytes / 2 : rail.bytes;
    if (compresses) {
      data = rail.compressed.atLeast(wholeBytes(rail) / 2);
      codec.narrow(hold(rail).memory(), data.memory(), wholeBytes(rail) / Float.BYTES);
    }
    CallSegment segment =
        rail.executor.load(kindOf(call), plan.algorithm(), layout.machineOf(call.peer));
    segment.describe(
        call, compresses ? DataType.BFLOAT16 : call.type, opBetweenMachines(call), true);
    if (hasParts(call.kind)) {
      segment.cutIntoParts(bytes, starts);
    } else {
      segment.cutEvenly(bytes);
    }
    segment.input.packed(data, 0);
    segment.output.packed(data, 0);
    rail.executor.begin();
    return true;
  }

  @Override
  void startClosing(Rail rail) {
    HostBuffer hold = holds(rail) ? hold(rail) : null;
    if (call.kind == REDUCE_SCATTER) {
      long at = starts[machine] * rail.bytes;
      restore(rail, at, localPeers.size() * rail.bytes);
      prepare(CallKind.SCATTER, rail.seat, hold, call.recv);
      direct.start(inner, rail.bytes, at, rail.at);
    } else if (call.kind == ALL_GATHER) {
      prepare(BROADCAST, rail.seat, hold, holds(rail) ? null : parts.atLeast(wholeBytes(rail)));
      direct.start(inner, wholeBytes(rail), 0, 0);
    } else {
      long bytes = call.kind == REDUCE && !hasRoot() ? 0 : rail.bytes;
      boolean isSource = call.kind == BROADCAST && call.inPlace;
      restore(rail, 0, bytes);
      prepare(BROADCAST, rail.seat, hold, isSource ? null : call.recv);
      direct.start(inner, bytes, 0, rail.at);
    }
  }

  /**
   * Turns the exchanged data in this range of the staging buffer into the call's result:
   * decompresses it, and divides an average.
   */
  private void restore(Rail rail, long at, long bytes) {
    if (holds(rail) && compresses) {
      codec.widen(
          rail.compressed.atLeast(0).memory(),
          hold(rail).memory(),
          at / Float.BYTES,
          bytes / Float.BYTES);
    }
    if (holds(rail) && call.op == ReduceOpKind.AVG) {
      mean.divide(call.type, hold(rail).memory(), at, bytes);
    }
  }

  @Override
  void finish(Rail rail) {
    forget();
    if (call.kind == ALL_GATHER) {
      MemorySegment all = (holds(rail) ? hold(rail) : parts.atLeast(0)).memory();
      MemorySegment recv = ((HostBuffer) requireNonNull(call.recv)).memory();
      for (int rank = 0; rank < size; rank++) {
        SegmentCopy.copy(
            all,
            layout.positionOf(rank) * rail.bytes,
            recv,
            rank * call.bytes() + rail.at,
            rail.bytes);
      }
    }
  }

  private HostBuffer pack(Rail rail) {
    HostBuffer all = parts.atLeast(wholeBytes(rail));
    MemorySegment send = ((HostBuffer) requireNonNull(call.send)).memory();
    for (int rank = 0; rank < size; rank++) {
      SegmentCopy.copy(
          send,
          rank * call.bytes() + rail.at,
          all.memory(),
          layout.positionOf(rank) * rail.bytes,
          rail.bytes);
    }
    return all;
  }

  private void prepare(
      CallKind kind, int root, @Nullable AbstractBuffer send, @Nullable AbstractBuffer recv) {
    inner.reset(kind, call.type, ReduceOpKind.SUM, root);
    inner.signature = call.signature;
    inner.count = call.count;
    inner.send = send;
    inner.recv = recv;
  }

  private void forget() {
    inner.send = null;
    inner.recv = null;
  }

  @Override
  Progress pollLocal() {
    return direct.poll();
  }

  @Override
  boolean awaitsLocally(int rank) {
    return direct.awaits(rank);
  }

  private boolean holds(Rail rail) {
    return rail.seat == localPeers.localRank();
  }

  private HostBuffer hold(Rail rail) {
    return rail.hold.atLeast(wholeBytes(rail));
  }

  private long wholeBytes(Rail rail) {
    return rail.bytes * (hasParts(call.kind) ? size : 1);
  }

  /** Whether the call's root is on this machine. */
  private boolean hasRoot() {
    return layout.machineOf(call.peer) == machine;
  }

  @Override
  public void close() {
    super.close();
    parts.close();
    mean.close();
  }
}
