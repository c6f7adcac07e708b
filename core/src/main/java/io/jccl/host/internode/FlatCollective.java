package io.jccl.host.internode;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.host.HostContext;
import io.jccl.host.internode.ScheduleExecutor.Crew;
import io.jccl.memory.AbstractBuffer;
import io.jccl.plan.Plan;
import io.jccl.plan.Planner;
import org.jspecify.annotations.Nullable;

/** Runs a schedule among all ranks, directly on the user's buffers. */
final class FlatCollective extends PipelinedCollective<PipelinedCollective.Track> {
  private CallKind kind = CallKind.BARRIER;
  private Plan plan;

  FlatCollective(HostContext context, ChannelResources shop, Planner planner) {
    super(context, shop, planner);
    plan = planner.plan(kind, 0);
  }

  @Override
  Track newTrack(int index) {
    return new Track(
        new ScheduleExecutor(shop, new Crew(size, shop.rank(), rank -> rank), index, 1));
  }

  @Override
  public void start(Call call) {
    kind = call.kind == CallKind.ALL_TO_ALL_UNEVEN ? CallKind.BARRIER : call.kind;
    plan = choose(call, kind, bytesOf(call));
    cut(call, plan, plan.channels());
  }

  @Override
  boolean startCrossing(Track track) {
    CallSegment segment = track.executor.load(kind, plan.algorithm(), call.peer);
    segment.describe(call, call.type, call.op, call.inPlace);
    if (hasParts(kind)) {
      segment.cutIntoParts(track.bytes, null);
      place(
          segment.input, call.send, track, kind == CallKind.ALL_GATHER || kind == CallKind.GATHER);
      place(
          segment.output,
          call.recv,
          track,
          kind == CallKind.REDUCE_SCATTER || kind == CallKind.SCATTER);
    } else {
      segment.cutEvenly(track.bytes);
      segment.input.packed(call.send, track.at);
      segment.output.packed(call.recv, track.at);
    }
    track.executor.begin();
    return true;
  }

  private void place(
      CallSegment.Area area, @Nullable AbstractBuffer buffer, Track track, boolean isOnePart) {
    if (isOnePart) {
      area.single(buffer, track.at, shop.rank());
    } else {
      area.spread(buffer, track.at, call.bytes());
    }
  }
}
