package io.jccl.host.internode;

import static java.lang.foreign.ValueLayout.JAVA_DOUBLE_UNALIGNED;
import static java.util.Objects.requireNonNull;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.call.ReduceOpKind;
import io.jccl.host.GrowableBuffer;
import io.jccl.host.HostContext;
import io.jccl.host.SegmentCopy;
import io.jccl.host.internode.ScheduleExecutor.Participants;
import io.jccl.memory.HostBuffer;
import io.jccl.memory.Region;
import io.jccl.plan.Plan;
import io.jccl.plan.Planner;
import io.jccl.reduce.Reducer;
import java.lang.foreign.MemorySegment;

/**
 * Runs a reduction across machines so that it gives exactly the bits of a direct one. An all-to-all
 * brings each rank one share of every input, each rank reduces its shares in rank order, and the
 * results are gathered.
 */
final class DeterministicReduction
    extends PipelinedCollective<DeterministicReduction.ReductionSlot> {
  /** A slot with buffers for the shares that it sends and receives. */
  static final class ReductionSlot extends PipelineSlot {
    final GrowableBuffer outgoing = new GrowableBuffer(Region::local);
    final GrowableBuffer incoming = new GrowableBuffer(Region::local);
    boolean reduced;

    ReductionSlot(ScheduleExecutor executor) {
      super(executor);
    }

    @Override
    public void close() {
      super.close();
      outgoing.close();
      incoming.close();
    }
  }

  private final Reducer reducer;
  private Plan plan;

  DeterministicReduction(HostContext context, ChannelResources resources, Planner planner) {
    super(context, resources, planner);
    reducer = new Reducer(size);
    plan = planner.plan(CallKind.BARRIER, 0);
  }

  /** Whether another order of reduction could give different bits. */
  boolean isOrderSensitive(Call call) {
    boolean isOneStep = size == 2 && (call.op == ReduceOpKind.SUM || call.op == ReduceOpKind.PROD);
    boolean selects = call.op == ReduceOpKind.MIN || call.op == ReduceOpKind.MAX;
    return call.kind.reduces() && call.type.isFloatingPoint() && !selects && !isOneStep;
  }

  @Override
  ReductionSlot newSlot(int index) {
    return new ReductionSlot(
        new ScheduleExecutor(
            resources, new Participants(size, resources.rank(), rank -> rank), index));
  }

  @Override
  public void start(Call call) {
    plan = choosePlan(call, CallKind.ALL_TO_ALL, bytesOf(call));
    cutIntoSegments(call, plan, plan.channels(), 1);
  }

  @Override
  boolean startExchange(ReductionSlot slot) {
    long share = shareBytes(slot);
    long block = blockBytes(slot);
    HostBuffer outgoing = slot.outgoing.atLeast(size * block);
    MemorySegment send = ((HostBuffer) requireNonNull(call.send)).memory();
    for (int rank = 0; rank < size; rank++) {
      long offset = rank * (hasParts(call.kind) ? call.bytes() : share);
      long bytes = hasParts(call.kind) ? share : Math.min(share, slot.bytes - offset);
      SegmentCopy.copy(send, slot.offset + offset, outgoing.memory(), rank * block, bytes);
      if (block > share) {
        outgoing.memory().set(JAVA_DOUBLE_UNALIGNED, rank * block + share, call.scalar);
      }
    }
    slot.reduced = false;
    startSchedule(slot, CallKind.ALL_TO_ALL, plan, block, slot.incoming.atLeast(size * block));
    return true;
  }

  @Override
  PollResult pollExchange(ReductionSlot slot) {
    PollResult progress = slot.executor.poll();
    if (progress != PollResult.DONE || slot.reduced) {
      return progress;
    }
    slot.reduced = true;
    long share = shareBytes(slot);
    if (call.kind == CallKind.REDUCE_SCATTER) {
      reduceShares(slot, (HostBuffer) requireNonNull(call.recv), slot.offset);
      return PollResult.DONE;
    }
    HostBuffer results = slot.outgoing.atLeast(0);
    reduceShares(slot, results, resources.rank() * share);
    CallKind gather = call.kind == CallKind.REDUCE ? CallKind.GATHER : CallKind.ALL_GATHER;
    startSchedule(slot, gather, planner.plan(gather, bytesOf(call)), share, results);
    return PollResult.MOVED;
  }

  @Override
  void finish(ReductionSlot slot) {
    if (call.kind != CallKind.REDUCE_SCATTER && call.recv instanceof HostBuffer recv) {
      SegmentCopy.copy(
          slot.outgoing.atLeast(0).memory(), 0, recv.memory(), slot.offset, slot.bytes);
    }
  }

  private void startSchedule(
      ReductionSlot slot, CallKind kind, Plan exchangePlan, long blockBytes, HostBuffer output) {
    CallSegment segment =
        slot.executor.load(kind, exchangePlan.algorithm(), kind.hasRoot() ? call.peer : 0);
    segment.setCall(call, call.type, ReduceOpKind.SUM, kind != CallKind.ALL_TO_ALL);
    segment.cutIntoParts(blockBytes, null);
    segment.input.setContiguous(slot.outgoing.atLeast(0), 0);
    segment.output.setContiguous(output, 0);
    slot.executor.begin();
  }

  private void reduceShares(ReductionSlot slot, HostBuffer into, long offset) {
    long share = shareBytes(slot);
    long block = blockBytes(slot);
    MemorySegment shares = slot.incoming.atLeast(0).memory();
    for (int rank = 0; rank < size && share > 0; rank++) {
      double scalar = block > share ? shares.get(JAVA_DOUBLE_UNALIGNED, rank * block + share) : 1;
      reducer.setInput(rank, shares, rank * block, scalar);
    }
    if (share > 0) {
      reducer.reduce(call.type, call.op, into.memory(), offset, share / call.type.byteSize());
    }
  }

  /**
   * Returns how much of a segment each rank reduces. Shares that extend past the segment's end are
   * padded.
   */
  private long shareBytes(ReductionSlot slot) {
    int elementBytes = call.type.byteSize();
    return hasParts(call.kind)
        ? slot.bytes
        : Math.ceilDiv(slot.bytes / elementBytes, size) * elementBytes;
  }

  /**
   * Returns the size of a share on the wire, where its rank's scalar follows it if the op has one.
   */
  private long blockBytes(ReductionSlot slot) {
    return shareBytes(slot) + (call.op == ReduceOpKind.PRE_MUL_SUM ? Double.BYTES : 0);
  }

  @Override
  public void close() {
    super.close();
    reducer.close();
  }
}
