package io.jccl.cuda;

import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.jccl.JcclException;
import io.jccl.wait.Threads;
import java.lang.foreign.Arena;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * The thread that ends the waits of one communicator's enqueued calls, for which no caller is
 * watching. It fails a rank whose peers will not come, releases the kernels of a rank that has
 * failed, launches calls that were held back, and frees memory that was closed while in use. It
 * never synchronises a stream: what the stream waits for may be waiting for this thread.
 */
final class Watchdog {
  private static final String NAME = "jccl-gpu-watchdog";
  private static final int CAPTURE_MODE_RELAXED = 2;
  private static final long BUSY_PERIOD_NANOS = 5_000_000;
  private static final long IDLE_PERIOD_NANOS = 25_000_000;

  private final List<Lane> lanes;
  private final Fuser fuser;
  private final Thread thread;
  private volatile boolean stopped;

  // By rank: what was seen last time, and since when.
  private final long[] finished;
  private final long[] stalledTickets;
  private final long[] stalledSince;

  Watchdog(List<Lane> lanes, Fuser fuser) {
    this.lanes = lanes;
    this.fuser = fuser;
    finished = new long[lanes.size()];
    stalledTickets = new long[lanes.size()];
    stalledSince = new long[lanes.size()];
    thread = Threads.daemon(NAME, this::run);
  }

  static boolean isCurrentThread() {
    return Thread.currentThread().getName().equals(NAME);
  }

  void start() {
    thread.start();
  }

  /** Returns when the thread has ended. */
  void stop() {
    stopped = true;
    LockSupport.unpark(thread);
    Threads.join(thread);
  }

  private void run() {
    ignoreCaptures();
    while (!stopped) {
      boolean busy = false;
      for (Lane lane : lanes) {
        lane.unlessClosed(() -> tend(lane));
        busy |= lane.health.failure() == null && lane.status.finished() < lane.enqueued();
      }
      fuser.catchUp();
      LockSupport.parkNanos(busy ? BUSY_PERIOD_NANOS : IDLE_PERIOD_NANOS);
    }
  }

  /** By default, this thread's calls would fail and spoil a graph that any other is capturing. */
  private static void ignoreCaptures() {
    try (Arena arena = Arena.ofConfined()) {
      long mode = arena.allocateFrom(JAVA_INT, CAPTURE_MODE_RELAXED).address();
      Driver.cuThreadExchangeStreamCaptureMode.invoke(mode, 0, 0, 0);
    }
  }

  private void tend(Lane lane) {
    long done = lane.status.finished();
    lane.holds.releaseClosed(done);
    try {
      if (done == finished[lane.rank] && lane.isBusy()) {
        lane.checkContext();
      }
      if (lane.health.failure() == null) {
        judge(lane);
      }
    } catch (JcclException e) {
      lane.health.fail(e);
    }
    finished[lane.rank] = done;
    if (lane.health.failure() != null) {
      lane.abortKernels();
    }
  }

  private void judge(Lane lane) {
    JcclException mismatch = lane.status.mismatch(lane.rank);
    if (mismatch != null) {
      lanes.forEach(each -> each.health.fail(mismatch));
      return;
    }
    boolean gaveUp = lane.status.failed() != 0;
    Stall stall = stallOf(lane);
    if (stall == null) {
      return;
    }
    long now = System.nanoTime();
    if (stall.ticket() != stalledTickets[lane.rank]) {
      stalledTickets[lane.rank] = stall.ticket();
      stalledSince[lane.rank] = now;
    }
    long waited = now - stalledSince[lane.rank];
    lane.health.checkPeers();
    List<Integer> awaited = new ArrayList<>();
    for (Lane peer : lanes) {
      // Asked first: a peer may make its call and only then close.
      JcclException absence = lane.health.absence(peer.rank, waited);
      if (!hasReached(peer, stall.ticket())) {
        awaited.add(peer.rank);
        if (absence != null) {
          throw absence;
        }
      }
    }
    lane.health.checkLate(stall.note(), awaited, gaveUp ? Long.MAX_VALUE : waited);
  }

  /** Null if the rank is idle or at work, or its call is queued behind the user's own kernels. */
  private @Nullable Stall stallOf(Lane lane) {
    Status status = lane.status;
    long ticket = Math.max(status.stalled(), status.failed());
    if (!lane.hasSucceeded(ticket)) {
      return new Stall(ticket, status.stalledSignature(), status.stalledCount());
    }
    return lane.isBusy() ? null : fuser.stall(lane);
  }

  private boolean hasReached(Lane lane, long ticket) {
    Stall stall = stallOf(lane);
    return (stall != null && stall.ticket() >= ticket) || lane.status.finished() >= ticket;
  }
}
