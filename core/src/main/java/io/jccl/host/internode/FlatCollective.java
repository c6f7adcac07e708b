package io.jccl.host.internode;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.host.HostContext;
import io.jccl.host.internode.ScheduleExecutor.Participants;
import io.jccl.memory.AbstractBuffer;
import io.jccl.plan.Plan;
import io.jccl.plan.Planner;
import org.jspecify.annotations.Nullable;

/** Runs a schedule among all ranks, directly on the user's buffers. */
final class FlatCollective extends PipelinedCollective<PipelinedCollective.PipelineSlot> {
  private CallKind kind = CallKind.BARRIER;
  private Plan plan;

  FlatCollective(HostContext context, ChannelResources resources, Planner planner) {
    super(context, resources, planner);
    plan = planner.plan(kind, 0);
  }

  @Override
  PipelineSlot newSlot(int index) {
    return new PipelineSlot(
        new ScheduleExecutor(
            resources, new Participants(size, resources.rank(), rank -> rank), index));
  }

  @Override
  public void start(Call call) {
    kind = call.kind == CallKind.ALL_TO_ALL_UNEVEN ? CallKind.BARRIER : call.kind;
    plan = choosePlan(call, kind, bytesOf(call));
    cutIntoSegments(call, plan, plan.channels(), 1);
  }

  @Override
  boolean startExchange(PipelineSlot slot) {
    CallSegment segment = slot.executor.load(kind, plan.algorithm(), call.peer);
    segment.setCall(call, call.type, call.op, call.inPlace);
    if (hasParts(kind)) {
      segment.cutIntoParts(slot.bytes, null);
      setLayout(
          segment.input, call.send, slot, kind == CallKind.ALL_GATHER || kind == CallKind.GATHER);
      setLayout(
          segment.output,
          call.recv,
          slot,
          kind == CallKind.REDUCE_SCATTER || kind == CallKind.SCATTER);
    } else {
      segment.cutEvenly(slot.bytes);
      segment.input.setContiguous(call.send, slot.offset);
      segment.output.setContiguous(call.recv, slot.offset);
    }
    slot.executor.begin();
    return true;
  }

  private void setLayout(
      CallSegment.BlockLayout layout,
      @Nullable AbstractBuffer buffer,
      PipelineSlot slot,
      boolean isOnePart) {
    if (isOnePart) {
      layout.setSingleBlock(buffer, slot.offset, resources.rank());
    } else {
      layout.setStrided(buffer, slot.offset, call.bytes());
    }
  }
}
