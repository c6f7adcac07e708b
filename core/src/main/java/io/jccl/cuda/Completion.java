package io.jccl.cuda;

import io.jccl.call.Call;
import io.jccl.call.Operation;

/** Tells when a call that is already enqueued has finished. */
final class Completion implements Operation {
  private final Lane lane;
  private long ticket;

  Completion(Lane lane) {
    this.lane = lane;
  }

  @Override
  public void start(Call call) {
    ticket = Request.ticketUpTo(lane.enqueued(), call.signature);
  }

  @Override
  public Progress poll() {
    if (lane.hasSucceeded(ticket)) {
      return Progress.DONE;
    }
    lane.station.health.check();
    lane.station.team.fuser.catchUp();
    return Progress.IDLE;
  }

  @Override
  public boolean awaits(int rank) {
    return lane.suspicion.awaited().contains(rank);
  }
}
