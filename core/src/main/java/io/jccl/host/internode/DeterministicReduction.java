package io.jccl.host.internode;

import static java.lang.foreign.ValueLayout.JAVA_DOUBLE_UNALIGNED;
import static java.util.Objects.requireNonNull;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.call.ReduceOpKind;
import io.jccl.host.HostContext;
import io.jccl.host.SegmentCopy;
import io.jccl.host.internode.ScheduleExecutor.Crew;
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
final class DeterministicReduction extends PipelinedCollective<DeterministicReduction.Fold> {
  /** A slot with buffers for the shares that it sends and receives. */
  static final class Fold extends Track {
    final Workspace outgoing = new Workspace(Region::local);
    final Workspace incoming = new Workspace(Region::local);
    boolean folded;

    Fold(ScheduleExecutor executor) {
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

  DeterministicReduction(HostContext context, ChannelResources shop, Planner planner) {
    super(context, shop, planner);
    reducer = new Reducer(size);
    plan = planner.plan(CallKind.BARRIER, 0);
  }

  /** Whether another order of reduction could give different bits. */
  boolean matters(Call call) {
    boolean isOneStep = size == 2 && (call.op == ReduceOpKind.SUM || call.op == ReduceOpKind.PROD);
    boolean selects = call.op == ReduceOpKind.MIN || call.op == ReduceOpKind.MAX;
    return call.kind.reduces() && call.type.isFloatingPoint() && !selects && !isOneStep;
  }

  @Override
  Fold newTrack(int index) {
    return new Fold(
        new ScheduleExecutor(shop, new Crew(size, shop.rank(), rank -> rank), index, 1));
  }

  @Override
  public void start(Call call) {
    plan = choose(call, CallKind.ALL_TO_ALL, bytesOf(call));
    cut(call, plan, plan.channels());
  }

  @Override
  boolean startCrossing(Fold fold) {
    long share = shareBytes(fold);
    long block = blockBytes(fold);
    HostBuffer outgoing = fold.outgoing.atLeast(size * block);
    MemorySegment send = ((HostBuffer) requireNonNull(call.send)).memory();
    for (int rank = 0; rank < size; rank++) {
      long offset = rank * (hasParts(call.kind) ? call.bytes() : share);
      long bytes = hasParts(call.kind) ? share : Math.min(share, fold.bytes - offset);
      SegmentCopy.copy(send, fold.at + offset, outgoing.memory(), rank * block, bytes);
      if (block > share) {
        outgoing.memory().set(JAVA_DOUBLE_UNALIGNED, rank * block + share, call.scalar);
      }
    }
    fold.folded = false;
    run(fold, CallKind.ALL_TO_ALL, plan, block, fold.incoming.atLeast(size * block));
    return true;
  }

  @Override
  Progress pollCrossing(Fold fold) {
    Progress progress = fold.executor.poll();
    if (progress != Progress.DONE || fold.folded) {
      return progress;
    }
    fold.folded = true;
    long share = shareBytes(fold);
    if (call.kind == CallKind.REDUCE_SCATTER) {
      fold(fold, (HostBuffer) requireNonNull(call.recv), fold.at);
      return Progress.DONE;
    }
    HostBuffer results = fold.outgoing.atLeast(0);
    fold(fold, results, shop.rank() * share);
    CallKind gather = call.kind == CallKind.REDUCE ? CallKind.GATHER : CallKind.ALL_GATHER;
    run(fold, gather, planner.plan(gather, bytesOf(call)), share, results);
    return Progress.MOVED;
  }

  @Override
  void finish(Fold fold) {
    if (call.kind != CallKind.REDUCE_SCATTER && call.recv instanceof HostBuffer recv) {
      SegmentCopy.copy(fold.outgoing.atLeast(0).memory(), 0, recv.memory(), fold.at, fold.bytes);
    }
  }

  private void run(Fold fold, CallKind kind, Plan how, long blockBytes, HostBuffer output) {
    CallSegment segment = fold.executor.load(kind, how.algorithm(), kind.hasRoot() ? call.peer : 0);
    segment.describe(call, call.type, ReduceOpKind.SUM, kind != CallKind.ALL_TO_ALL);
    segment.cutIntoParts(blockBytes, null);
    segment.input.packed(fold.outgoing.atLeast(0), 0);
    segment.output.packed(output, 0);
    fold.executor.begin();
  }

  private void fold(Fold fold, HostBuffer into, long at) {
    long share = shareBytes(fold);
    long block = blockBytes(fold);
    MemorySegment shares = fold.incoming.atLeast(0).memory();
    for (int rank = 0; rank < size && share > 0; rank++) {
      double scalar = block > share ? shares.get(JAVA_DOUBLE_UNALIGNED, rank * block + share) : 1;
      reducer.source(rank, shares, rank * block, scalar);
    }
    if (share > 0) {
      reducer.reduce(call.type, call.op, into.memory(), at, share / call.type.byteSize());
    }
  }

  /**
   * Returns how much of a segment each rank reduces. Shares that extend past the segment's end are
   * padded.
   */
  private long shareBytes(Fold fold) {
    int each = call.type.byteSize();
    return hasParts(call.kind) ? fold.bytes : Math.ceilDiv(fold.bytes / each, size) * each;
  }

  /**
   * Returns the size of a share on the wire, where its rank's scalar follows it if the op has one.
   */
  private long blockBytes(Fold fold) {
    return shareBytes(fold) + (call.op == ReduceOpKind.PRE_MUL_SUM ? Double.BYTES : 0);
  }

  @Override
  public void close() {
    super.close();
    reducer.close();
  }
}
