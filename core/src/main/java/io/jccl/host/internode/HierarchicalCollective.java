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
import io.jccl.host.GrowableBuffer;
import io.jccl.host.HostContext;
import io.jccl.host.SegmentCopy;
import io.jccl.host.direct.DirectCollective;
import io.jccl.host.internode.ScheduleExecutor.Participants;
import io.jccl.memory.AbstractBuffer;
import io.jccl.memory.HostBuffer;
import io.jccl.memory.Region;
import io.jccl.peers.LocalPeers;
import io.jccl.peers.RankLayout;
import io.jccl.plan.Leaders;
import io.jccl.plan.Plan;
import io.jccl.plan.Planner;
import io.jccl.reduce.Average;
import io.jccl.reduce.BFloat16Codec;
import io.jccl.schedule.Algorithm;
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
 * {@link Leaders} take turns. In a staging buffer, the parts are ordered by their ranks' positions
 * in the layout, so that those of one machine are contiguous.
 */
final class HierarchicalCollective extends PipelinedCollective<HierarchicalCollective.LeaderSlot> {
  /** A slot whose exchange is run by the same local rank on every machine. */
  static final class LeaderSlot extends PipelineSlot {
    final int leader;
    final GrowableBuffer staging;
    final GrowableBuffer compressed = new GrowableBuffer(Region::local);

    LeaderSlot(ScheduleExecutor executor, int leader, LocalPeers localPeers) {
      super(executor);
      this.leader = leader;
      staging = new GrowableBuffer(localPeers::allocate);
    }

    @Override
    public void close() {
      super.close();
      staging.close();
      compressed.close();
    }
  }

  private final DirectCollective direct;
  private final LocalPeers localPeers;
  private final RankLayout layout;
  private final int machine;
  private final int[] starts;
  private final Leaders leaders;
  private final int maxChannels;
  private final boolean mayCompress;
  private final BFloat16Codec codec = new BFloat16Codec();
  private final Average average;

  /** This rank's own copy of all parts of a segment, ordered by position. */
  private final GrowableBuffer parts;

  /** The current direct collective. It carries the signature of the whole call. */
  private final Call localCall = new Call();

  private Plan plan;
  private boolean compresses;

  HierarchicalCollective(
      HostContext context,
      ChannelResources resources,
      Planner planner,
      Leaders leaders,
      DirectCollective direct) {
    super(context, resources, planner);
    this.direct = direct;
    localPeers = context.peers().localPeers();
    layout = context.peers().layout();
    machine = layout.machineOf(resources.rank());
    starts = IntStream.rangeClosed(0, layout.machines()).map(layout::startOf).toArray();
    this.leaders = leaders;
    mayCompress = context.settings().get(Settings.COMPRESSION) == Compression.BF16;
    maxChannels = context.settings().channels(Integer.MAX_VALUE);
    average = new Average(size);
    parts = new GrowableBuffer(localPeers::allocate);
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
        && !call.isFused
        && call.kind.reduces()
        && call.type == DataType.FLOAT32
        && opBetweenMachines(call) == ReduceOpKind.SUM
        && bytesOf(call) >= Compression.MIN_BYTES;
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
  LeaderSlot newSlot(int index) {
    int leader = leaders.localRankOf(index);
    Participants participants =
        new Participants(layout.machines(), machine, other -> layout.rankAt(other, leader));
    return new LeaderSlot(
        new ScheduleExecutor(
            resources, participants, leaders.channelOf(index), leaders.treeOf(index)),
        leader,
        localPeers);
  }

  @Override
  public void start(Call call) {
    compresses = compresses(call);
    plan = choosePlan(call, kindOf(call), bytesOf(call) / (compresses ? 2 : 1));
    // More segments in flight keep the network busy while others are being converted.
    int channels = compresses ? Math.min(2 * plan.channels(), maxChannels) : plan.channels();
    int trees = plan.algorithm() == Algorithm.TREE && leaders.adapters() > 1 ? 2 : 1;
    cutIntoSegments(call, plan, channels * leaders.count(), trees * leaders.adapters());
  }

  @Override
  void startPrologue(LeaderSlot slot) {
    HostBuffer staging = isLeader(slot) ? staging(slot) : null;
    switch (call.kind) {
      case ALL_REDUCE, REDUCE -> reduceInto(staging, slot, call.send, slot.offset);
      case REDUCE_SCATTER -> reduceInto(staging, slot, pack(slot), 0);
      case ALL_GATHER -> {
        prepare(CallKind.GATHER, slot.leader, call.send, staging);
        direct.start(localCall, slot.bytes, slot.offset, starts[machine] * slot.bytes);
      }
      default -> {
        prepare(
            BROADCAST,
            isRootOnThisMachine() ? layout.localRankOf(call.peer) : 0,
            call.send,
            staging);
        direct.start(localCall, isRootOnThisMachine() ? slot.bytes : 0, slot.offset, 0);
      }
    }
  }

  private void reduceInto(
      @Nullable HostBuffer staging, LeaderSlot slot, @Nullable AbstractBuffer data, long offset) {
    prepare(REDUCE, slot.leader, data, staging);
    localCall.op = call.op;
    localCall.scalar = call.scalar;
    if (call.op == ReduceOpKind.AVG) {
      localCall.op = call.type.isFloatingPoint() ? ReduceOpKind.PRE_MUL_SUM : ReduceOpKind.SUM;
      localCall.scalar = Average.scalar(size);
    }
    direct.start(localCall, segmentBytes(slot), offset, 0);
  }

  @Override
  boolean startExchange(LeaderSlot slot) {
    clearBuffers();
    if (!isLeader(slot)) {
      return false;
    }
    HostBuffer data = staging(slot);
    long bytes = compresses ? slot.bytes / 2 : slot.bytes;
    if (compresses) {
      data = slot.compressed.atLeast(segmentBytes(slot) / 2);
      codec.narrow(staging(slot).memory(), data.memory(), segmentBytes(slot) / Float.BYTES);
    }
    CallSegment segment =
        slot.executor.load(kindOf(call), plan.algorithm(), layout.machineOf(call.peer));
    segment.setCall(
        call, compresses ? DataType.BFLOAT16 : call.type, opBetweenMachines(call), true);
    if (hasParts(call.kind)) {
      segment.cutIntoParts(bytes, starts);
    } else {
      segment.cutEvenly(bytes);
    }
    segment.input.setContiguous(data, 0);
    segment.output.setContiguous(data, 0);
    slot.executor.begin();
    return true;
  }

  @Override
  void startEpilogue(LeaderSlot slot) {
    HostBuffer staging = isLeader(slot) ? staging(slot) : null;
    if (call.kind == REDUCE_SCATTER) {
      long offset = starts[machine] * slot.bytes;
      postProcess(slot, offset, localPeers.size() * slot.bytes);
      prepare(CallKind.SCATTER, slot.leader, staging, call.recv);
      direct.start(localCall, slot.bytes, offset, slot.offset);
    } else if (call.kind == ALL_GATHER) {
      prepare(
          BROADCAST,
          slot.leader,
          staging,
          isLeader(slot) ? null : parts.atLeast(segmentBytes(slot)));
      direct.start(localCall, segmentBytes(slot), 0, 0);
    } else {
      long bytes = call.kind == REDUCE && !isRootOnThisMachine() ? 0 : slot.bytes;
      boolean isSource = call.kind == BROADCAST && call.inPlace;
      postProcess(slot, 0, bytes);
      prepare(BROADCAST, slot.leader, staging, isSource ? null : call.recv);
      direct.start(localCall, bytes, 0, slot.offset);
    }
  }

  /**
   * Turns the exchanged data in this range of the staging buffer into the call's result:
   * decompresses it, and divides an average.
   */
  private void postProcess(LeaderSlot slot, long offset, long bytes) {
    if (isLeader(slot) && compresses) {
      codec.widen(
          slot.compressed.atLeast(0).memory(),
          staging(slot).memory(),
          offset / Float.BYTES,
          bytes / Float.BYTES);
    }
    if (isLeader(slot) && call.op == ReduceOpKind.AVG) {
      average.divide(call.type, staging(slot).memory(), offset, bytes);
    }
  }

  @Override
  void finish(LeaderSlot slot) {
    clearBuffers();
    if (call.kind == ALL_GATHER) {
      MemorySegment all = (isLeader(slot) ? staging(slot) : parts.atLeast(0)).memory();
      MemorySegment recv = ((HostBuffer) requireNonNull(call.recv)).memory();
      for (int rank = 0; rank < size; rank++) {
        SegmentCopy.copy(
            all,
            layout.positionOf(rank) * slot.bytes,
            recv,
            rank * call.bytes() + slot.offset,
            slot.bytes);
      }
    }
  }

  private HostBuffer pack(LeaderSlot slot) {
    HostBuffer all = parts.atLeast(segmentBytes(slot));
    MemorySegment send = ((HostBuffer) requireNonNull(call.send)).memory();
    for (int rank = 0; rank < size; rank++) {
      SegmentCopy.copy(
          send,
          rank * call.bytes() + slot.offset,
          all.memory(),
          layout.positionOf(rank) * slot.bytes,
          slot.bytes);
    }
    return all;
  }

  private void prepare(
      CallKind kind, int root, @Nullable AbstractBuffer send, @Nullable AbstractBuffer recv) {
    localCall.reset(kind, call.type, ReduceOpKind.SUM, root);
    localCall.signature = call.signature;
    localCall.count = call.count;
    localCall.send = send;
    localCall.recv = recv;
  }

  private void clearBuffers() {
    localCall.send = null;
    localCall.recv = null;
  }

  @Override
  PollResult pollLocal() {
    localCall.fusionOffer = call.fusionOffer;
    PollResult progress = direct.poll();
    call.compareOffer(localCall.fusionOffer);
    return progress;
  }

  @Override
  boolean awaitsLocally(int rank) {
    return direct.awaits(rank);
  }

  private boolean isLeader(LeaderSlot slot) {
    return slot.leader == localPeers.localRank();
  }

  private HostBuffer staging(LeaderSlot slot) {
    return slot.staging.atLeast(segmentBytes(slot));
  }

  private long segmentBytes(LeaderSlot slot) {
    return slot.bytes * (hasParts(call.kind) ? size : 1);
  }

  /** Whether the call's root is on this machine. */
  private boolean isRootOnThisMachine() {
    return layout.machineOf(call.peer) == machine;
  }

  @Override
  public void close() {
    super.close();
    parts.close();
    average.close();
  }
}
