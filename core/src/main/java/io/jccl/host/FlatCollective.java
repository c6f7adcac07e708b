package io.jccl.host;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.host.Channel.Crew;
import io.jccl.memory.AbstractBuffer;
import io.jccl.plan.Plan;
import io.jccl.plan.Planner;
import org.jspecify.annotations.Nullable;

/** A schedule among all ranks, straight on the user's buffers. */
final class FlatCollective extends Pipeline<Pipeline.Track> {
  private CallKind kind = CallKind.BARRIER;
  private Plan plan;

  FlatCollective(Site site, Workshop shop, Planner planner) {
    super(site, shop, planner);
    plan = planner.plan(kind, 0);
  }

  @Override
  Track newTrack(int index) {
    return new Track(new Channel(shop, new Crew(size, shop.rank(), rank -> rank), index, 1));
  }

  @Override
  public void start(Call call) {
    kind = call.kind == CallKind.ALL_TO_ALL_UNEVEN ? CallKind.BARRIER : call.kind;
    plan = choose(call, kind, bytesOf(call));
    cut(call, plan, plan.channels());
  }

  @Override
  boolean startCrossing(Track track) {
    Segment segment = track.channel.load(kind, plan.algorithm(), call.peer);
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
    track.channel.begin();
    return true;
  }

  private void place(
      Segment.Area area, @Nullable AbstractBuffer buffer, Track track, boolean isOnePart) {
    if (isOnePart) {
      area.single(buffer, track.at, shop.rank());
    } else {
      area.spread(buffer, track.at, call.bytes());
    }
  }
}
