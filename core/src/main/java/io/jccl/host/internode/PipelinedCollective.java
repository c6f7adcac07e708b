package io.jccl.host.internode;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.call.Operation;
import io.jccl.host.HostContext;
import io.jccl.plan.Plan;
import io.jccl.plan.Planner;
import io.jccl.settings.LogSubsystem;
import io.jccl.trace.Log;
import java.util.ArrayList;
import java.util.List;

/**
 * Runs a collective across machines as a pipeline of segments. A segment covers the same byte range
 * of every part of the call, and passes through three phases: a <i>prologue</i> within the machine,
 * an <i>exchange</i> over the network, and an <i>epilogue</i> within the machine. Segments take the
 * pipeline's slots in turn, and the exchanges of different slots overlap.
 *
 * <p>All ranks run prologues and epilogues in the same order, whatever the timing: first one
 * prologue per slot, and then alternately an epilogue and a prologue.
 */
abstract class PipelinedCollective<T extends PipelinedCollective.PipelineSlot>
    implements Operation, AutoCloseable {
  /** The executor and the state of one segment in flight. */
  static class PipelineSlot implements AutoCloseable {
    final ScheduleExecutor executor;

    /** The segment's offset in each part, and its length there. */
    long offset;

    long bytes;
    boolean exchanging;

    PipelineSlot(ScheduleExecutor executor) {
      this.executor = executor;
    }

    @Override
    public void close() {
      executor.close();
    }
  }

  private static final int CACHE_LINE = 64;

  final int size;
  final ChannelResources resources;
  final Planner planner;
  private final Log log;
  private final List<T> slots = new ArrayList<>();

  Call call = new Call();
  private long bytesPerPart;
  private int slotCount;
  private long segments;
  private long prologuesDone;
  private long epiloguesDone;

  /** Whether a prologue or an epilogue is in progress. */
  private boolean inLocalPhase;

  PipelinedCollective(HostContext context, ChannelResources resources, Planner planner) {
    this.resources = resources;
    this.planner = planner;
    size = context.peers().size();
    log = context.log();
  }

  abstract T newSlot(int index);

  /** Starts a segment's prologue, which {@link #pollLocal} finishes. */
  void startPrologue(T slot) {}

  /** Starts a segment's epilogue, which {@link #pollLocal} finishes. */
  void startEpilogue(T slot) {}

  PollResult pollLocal() {
    return PollResult.DONE;
  }

  /** Starts a segment's exchange. Returns false if another local rank runs it. */
  abstract boolean startExchange(T slot);

  PollResult pollExchange(T slot) {
    return slot.executor.poll();
  }

  /** Runs after a segment's epilogue. */
  void finish(T slot) {}

  /** Whether the call's larger buffer has a part for each rank. */
  static boolean hasParts(CallKind kind) {
    return kind != CallKind.ALL_REDUCE && kind != CallKind.REDUCE && kind != CallKind.BROADCAST;
  }

  /** Returns the size of a call's larger buffer. */
  final long bytesOf(Call call) {
    return call.bytes() * (hasParts(call.kind) ? size : 1);
  }

  /**
   * Returns the plan for a call whose exchange is a collective of this kind and size, and logs the
   * choice.
   */
  final Plan choosePlan(Call call, CallKind kind, long bytes) {
    Plan plan = planner.plan(kind, bytes);
    if (log.isEnabled(LogSubsystem.TUNING)) {
      String chosenBy = planner.chosenBy(kind, bytes);
      log.info(
          LogSubsystem.TUNING,
          plan.describe(call.kind, bytesOf(call), "segments", plan.segmentBytes(), chosenBy));
    }
    return plan;
  }

  /**
   * Cuts a call into segments as planned, and sets up at most {@code maxSlots} slots for them.
   *
   * @param ways how many adapters, or pairs of an adapter and a tree, should carry equal bytes. The
   *     segments shrink by up to half for that.
   */
  final void cutIntoSegments(Call call, Plan plan, int maxSlots, int ways) {
    this.call = call;
    resources.zeroCopy().switchTo(call.kind);
    long maxBytes = plan.segmentBytes() / (hasParts(call.kind) ? size : 1);
    bytesPerPart =
        maxBytes < CACHE_LINE
            ? Math.max(Long.BYTES, maxBytes & -Long.BYTES)
            : maxBytes & -CACHE_LINE;
    segments = Math.max(1, Math.ceilDiv(call.bytes(), bytesPerPart));
    if (ways > 1 && 2 * segments > ways) {
      long even = Math.ceilDiv(call.bytes(), Math.ceilDiv(segments, ways) * ways);
      bytesPerPart = Math.min(bytesPerPart, Math.ceilDiv(even, CACHE_LINE) * CACHE_LINE);
      segments = Math.ceilDiv(call.bytes(), bytesPerPart);
    }
    slotCount = (int) Math.min(segments, maxSlots);
    while (slots.size() < slotCount) {
      slots.add(newSlot(slots.size()));
    }
    prologuesDone = 0;
    epiloguesDone = 0;
  }

  @Override
  public final PollResult poll() {
    boolean moved = pollPrologue();
    for (long segment = epiloguesDone; segment < prologuesDone; segment++) {
      T slot = slotOf(segment);
      if (slot.exchanging) {
        PollResult progress = pollExchange(slot);
        moved |= progress != PollResult.IDLE;
        slot.exchanging = progress != PollResult.DONE;
      }
    }
    moved |= pollEpilogue();
    return epiloguesDone == segments ? PollResult.DONE : moved ? PollResult.MOVED : PollResult.IDLE;
  }

  private boolean isPrologueNext() {
    return prologuesDone < segments && prologuesDone - epiloguesDone < slotCount;
  }

  private boolean pollPrologue() {
    if (!isPrologueNext()) {
      return false;
    }
    T slot = slotOf(prologuesDone);
    if (!inLocalPhase) {
      slot.offset = prologuesDone * bytesPerPart;
      slot.bytes = Math.min(bytesPerPart, call.bytes() - slot.offset);
      startPrologue(slot);
    }
    PollResult progress = pollLocal();
    inLocalPhase = progress != PollResult.DONE;
    if (!inLocalPhase) {
      slot.exchanging = startExchange(slot);
      prologuesDone++;
    }
    return progress != PollResult.IDLE;
  }

  private boolean pollEpilogue() {
    T slot = slotOf(epiloguesDone);
    if (isPrologueNext() || slot.exchanging) {
      return false;
    }
    if (!inLocalPhase) {
      startEpilogue(slot);
    }
    PollResult progress = pollLocal();
    inLocalPhase = progress != PollResult.DONE;
    if (!inLocalPhase) {
      finish(slot);
      epiloguesDone++;
    }
    return progress != PollResult.IDLE;
  }

  /** Whether the prologue or epilogue in progress is waiting for {@code rank}. */
  boolean awaitsLocally(int rank) {
    return false;
  }

  @Override
  public final boolean awaits(int rank) {
    for (long segment = epiloguesDone; segment < prologuesDone; segment++) {
      if (slotOf(segment).exchanging && slotOf(segment).executor.awaits(rank)) {
        return true;
      }
    }
    return inLocalPhase && awaitsLocally(rank);
  }

  private T slotOf(long segment) {
    return slots.get((int) (segment % slotCount));
  }

  @Override
  public void close() {
    slots.forEach(PipelineSlot::close);
  }
}
