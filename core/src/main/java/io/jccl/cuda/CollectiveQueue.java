package io.jccl.cuda;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.health.FailureDetector;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Decides how each of a rank's collectives is launched: together with its peers' calls by the
 * {@link FusedLauncher}, as a direct kernel of its own, or as a program.
 *
 * <p>The rank's own thread launches a call only after the fused launcher has launched all of the
 * rank's earlier calls, so the two never launch at the same time.
 */
final class CollectiveQueue {
  /** CUDA's queue takes about 1,000 launches, and a direct call makes up to three. */
  private static final int MOST_AHEAD = 256;

  /** Takes the place of a stream's id for fused launches. */
  private static final long FUSED = -1;

  /** This rank's index in its {@link InProcessGpuGroup}. */
  final int place;

  final OrderedCallQueue lane;
  final FailureDetector health;

  private final GpuScheduler scheduler;
  private final FusedLauncher fusedLauncher;
  private final DirectLauncher direct;
  private final ProgramLauncher relay;
  private final long ownStream;
  private final int ranks;
  private final KernelCallArgs request = new KernelCallArgs();

  CollectiveQueue(
      GpuScheduler scheduler,
      int place,
      DirectLauncher direct,
      ProgramLauncher relay,
      long ownStream) {
    this.scheduler = scheduler;
    this.place = place;
    this.direct = direct;
    this.relay = relay;
    this.ownStream = ownStream;
    lane = scheduler.queues.getFirst();
    health = scheduler.health;
    fusedLauncher = scheduler.gpuGroup.fusedLauncher;
    ranks = scheduler.connections.gridSizer().ranks();
  }

  /**
   * Enqueues collectives. If an exposed stream is given, they are on it when this method returns.
   */
  void enqueue(List<Call> calls, @Nullable GpuStream exposed) {
    int first = 0;
    while (exposed == null && first < calls.size() && offer(calls.get(first))) {
      first++;
    }
    if (first == calls.size()) {
      return;
    }
    long last = goApart(calls);
    long stream = exposed == null ? ownStream : exposed.peekHandle();
    if (exposed != null) {
      lane.noteUse(exposed, last);
    }
    lane.moveTo(exposed == null ? -ownStream : exposed.id(), stream);
    for (int i = first; i < calls.size(); i++) {
      add(calls.get(i), lane.admit(calls.get(i)), stream);
    }
    flush(stream, true);
    lane.noteLaunch(last);
  }

  /**
   * Records calls in the graph that a stream is capturing. They get sequence number 0, so their
   * kernels do not report completion to the host.
   */
  void capture(List<Call> calls, long stream) {
    if (!calls.isEmpty()) {
      goApart(calls);
      calls.forEach(call -> add(call, 0, stream));
      flush(stream, false);
    }
  }

  private boolean offer(Call call) {
    if (!isDirect(call)
        || NcclInterop.isInMemory(call.scalar)
        || !fusedLauncher.wants(this, lane.ticketOf(call))) {
      return false;
    }
    fusedLauncher.take(this, call, lane.admit(call));
    return true;
  }

  /**
   * Makes all ranks launch these calls separately, and waits until this rank's earlier calls are
   * launched. Returns the sequence number of the last call.
   */
  private long goApart(List<Call> calls) {
    long last = lane.ticketOf(calls.getLast());
    fusedLauncher.separateThrough(last);
    if (!lane.awaitLaunch(lane.enqueued())) {
      health.check();
    }
    return last;
  }

  private boolean isDirect(Call call) {
    return scheduler.connections.isDirect()
        && call.kind != CallKind.ALL_TO_ALL_UNEVEN
        && scheduler.connections.gpuPlanner().plan(call) == null;
  }

  /** Adds a call to the next launch. Consecutive calls for the same launcher share a launch. */
  private void add(Call call, long ticket, long stream) {
    if (isDirect(call)) {
      relay.launch(stream);
      request.set(call, ticket, ranks);
      direct.add(request, stream);
    } else if (call.kind == CallKind.ALL_TO_ALL_UNEVEN) {
      flush(stream, ticket != 0);
      relay.workList.addUneven(call, ticket);
      relay.launch(stream);
    } else {
      direct.flush(stream, ticket != 0);
      relay.workList.addCollective(call, ticket);
    }
  }

  private void flush(long stream, boolean early) {
    direct.flush(stream, early);
    relay.launch(stream);
  }

  /** Whether CUDA's queue has room, so that a launch on this rank's own stream would not block. */
  boolean hasRoom() {
    return lane.launched() - lane.status.finished() < MOST_AHEAD;
  }

  /** Launches this rank's part of a call on its own stream. The fused launcher calls this. */
  void launchNow(KernelCallArgs waiting) {
    lane.moveTo(-ownStream, ownStream);
    direct.add(waiting, ownStream);
    direct.flush(ownStream, true);
    lane.noteLaunch(waiting.ticket);
  }

  /** Launches one kernel for all ranks on this rank's own stream. The fused launcher calls this. */
  void launchFused(KernelCallArgs[] requests, CollectiveQueue[] all) {
    for (CollectiveQueue queue : all) {
      queue.lane.moveTo(FUSED, ownStream);
    }
    direct.launchFused(requests, ownStream);
    for (CollectiveQueue queue : all) {
      queue.lane.noteLaunch(requests[0].ticket);
    }
  }

  /** Makes later work on a stream wait for a call that was not launched on that stream. */
  void precede(long ticket, GpuStream stream) {
    fusedLauncher.separateThrough(ticket);
    lane.noteUse(stream, ticket);
    lane.awaitLaunch(ticket);
    if (!lane.hasSucceeded(ticket)) {
      scheduler.guards.launch(lane, ticket, stream.peekHandle());
    }
  }
}
