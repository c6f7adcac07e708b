package io.jccl.cuda;

import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.call.Signature;
import io.jccl.os.Errors;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Lets ranks that all share one GPU meet on the host. A call that is on no exposed stream waits
 * here, and the last rank to make it launches one kernel for all. That saves all launches but one,
 * which are what a small call costs, and no kernel waits.
 *
 * <p>Once any rank has launched a call by itself, all must, for that call and those before it.
 */
final class Fuser {
  private final Lane[] lanes;

  // All guarded by this.
  private final List<Deque<Request>> waiting = new ArrayList<>();
  private final Deque<Request> spare = new ArrayDeque<>();
  private final Request[] heads;
  private final @Nullable GpuStream[] latestStreams;
  private final long[] latestTickets;
  private long apartThrough;

  /** For these lanes, which the caller fills in before the first call. */
  Fuser(Lane[] lanes, boolean shareOneGpu) {
    this.lanes = lanes;
    for (int rank = 0; rank < lanes.length; rank++) {
      waiting.add(new ArrayDeque<>());
    }
    heads = new Request[lanes.length];
    latestStreams = new GpuStream[lanes.length];
    latestTickets = new long[lanes.length];
    apartThrough = shareOneGpu ? 0 : Long.MAX_VALUE;
  }

  int ranks() {
    return lanes.length;
  }

  /** Sees every call. Returns true if it takes the call over, and false if the rank must launch. */
  synchronized boolean admit(
      Lane lane, Call call, long ticket, @Nullable GpuStream stream, boolean exposed) {
    if (stream != null) {
      if (clash(lane, stream, ticket) instanceof String reason) {
        throw Errors.usage(reason);
      }
      latestStreams[lane.rank] = stream;
      latestTickets[lane.rank] = ticket;
    }
    if (exposed) {
      launchThrough(ticket);
    }
    if (ticket <= apartThrough) {
      return false;
    }
    Request request = spare.isEmpty() ? new Request() : spare.pop();
    request.set(call, ticket, lanes.length);
    waiting.get(lane.rank).add(request);
    if (allAreHere() && allAgree()) {
      lanes[0].launchFused(heads, lanes);
      for (int rank = 0; rank < lanes.length; rank++) {
        spare.push(waiting.get(rank).remove());
      }
    }
    return true;
  }

  /** Why a rank's call would never run on this stream, if a peer has the same call on it. */
  synchronized @Nullable String clash(Lane lane, GpuStream stream, long ticket) {
    for (int peer = 0; peer < lanes.length; peer++) {
      if (latestTickets[peer] >= ticket
          && latestStreams[peer] instanceof GpuStream theirs
          && theirs.isSameAs(stream)) {
        return "rank %d was given %s, where rank %d waits for it; expected a stream for each rank"
            .formatted(lane.rank, stream, peer);
      }
    }
    return null;
  }

  private boolean allAreHere() {
    for (int rank = 0; rank < lanes.length; rank++) {
      Request head = waiting.get(rank).peek();
      if (head == null || lanes[rank].health.failure() != null) {
        return false;
      }
      heads[rank] = head;
    }
    return true;
  }

  private boolean allAgree() {
    for (int odd = 1; odd < lanes.length; odd++) {
      if (!heads[odd].matches(heads[0])) {
        JcclException mismatch =
            Signature.mismatch(
                0, heads[0].signature, heads[0].count, odd, heads[odd].signature, heads[odd].count);
        for (Lane lane : lanes) {
          lane.health.fail(mismatch);
        }
        return false;
      }
    }
    return true;
  }

  /** Launches every rank's waiting calls up to this ticket apart, as later arrivals will be. */
  synchronized void launchThrough(long ticket) {
    if (ticket <= apartThrough) {
      return;
    }
    apartThrough = ticket;
    // Call by call, so that no rank's later kernels fill a queue before its peers' earlier ones.
    boolean more = true;
    while (more) {
      more = false;
      for (Lane lane : lanes) {
        Request head = waiting.get(lane.rank).peek();
        if (head != null && head.ticket <= ticket && lane.health.failure() == null) {
          lane.launch(head, null);
          spare.push(waiting.get(lane.rank).remove());
          more = true;
        }
      }
    }
  }

  /** The call in which a rank waits here, if it does. */
  synchronized @Nullable Stall stall(Lane lane) {
    Request head = waiting.get(lane.rank).peek();
    return head == null ? null : new Stall(head.ticket, head.signature, head.count);
  }

  /** Forgets the waiting calls of a rank that has failed. */
  synchronized void drop(Lane lane) {
    waiting.get(lane.rank).clear();
  }
}
