package io.jccl.cuda;

import static io.jccl.cuda.Driver.cuStreamQuery;
import static io.jccl.cuda.Driver.cuStreamWaitValue64_v2;

import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.control.Health;
import io.jccl.control.Patience;
import io.jccl.wait.Backoff;
import java.util.Objects;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * One rank's GPU calls, which run one after another whatever their streams. A call is known by its
 * {@linkplain Request#ticket ticket}. It is <i>enqueued</i>, then <i>launched</i>, at once or by
 * the {@link Fuser}, and then <i>finished</i>.
 *
 * <p>The rank's own thread launches only once the fuser has launched its calls, so never both do.
 */
final class Lane {
  private static final int WAIT_UNTIL_AT_LEAST = 0;

  /** CUDA's queue takes about 1,000 launches, and a call makes up to three. */
  private static final int MOST_AHEAD = 256;

  /**
   * How long a caller stays awake for one kernel: enough to reduce a gigabyte on each of 4 ranks.
   */
  private static final long WATCH_NANOS = 4_000_000;

  // In place of a stream's id.
  private static final long OWN_STREAM = -1;
  private static final long FUSED = -2;

  final int rank;
  final GpuDevice device;
  final Health health;
  final Status status;
  final Holds holds = new Holds();

  private final Fuser fuser;
  private final Launcher launcher;
  private final long ownStream;
  private final Request request = new Request();

  /** The latest call on each exposed stream, by the stream's id. Guarded by itself. */
  private final Tickets<Long> streams = new Tickets<>();

  private volatile long enqueued;
  private volatile long launched;
  private volatile boolean lost;
  private volatile boolean closed;

  /** The id of the stream that took the last launch. */
  private long lastQueue = OWN_STREAM;

  Lane(
      int rank,
      GpuDevice device,
      Health health,
      Status status,
      Fuser fuser,
      Launcher launcher,
      long ownStream) {
    this.rank = rank;
    this.device = device;
    this.health = health;
    this.status = status;
    this.fuser = fuser;
    this.launcher = launcher;
    this.ownStream = ownStream;
  }

  /** The ticket that a call gets if it is this rank's next. */
  long ticketOf(Call call) {
    return Request.ticketAfter(enqueued, call.signature);
  }

  /** With an exposed stream, the call is on it when this returns. */
  void enqueue(Call call, @Nullable GpuStream exposed) {
    long ticket = ticketOf(call);
    holds.hold(Objects.requireNonNull(call.send), ticket);
    holds.hold(Objects.requireNonNull(call.recv), ticket);
    long previous = enqueued;
    enqueued = ticket;
    if (exposed == null && fuser.offer(this, call, ticket)) {
      return;
    }
    fuser.separateThrough(ticket);
    if (exposed != null) {
      noteUse(exposed, ticket);
      if (!awaitLaunch(previous)) {
        health.check();
      }
    }
    request.set(call, ticket, fuser.ranks());
    launch(request, exposed);
  }

  /** Waits while a call that goes apart is held back. False if the rank fails instead. */
  private boolean awaitLaunch(long ticket) {
    if (launched < ticket) {
      Backoff backoff = new Backoff();
      while (launched < ticket && health.failure() == null) {
        if (!pause(backoff)) {
          sleep(backoff.napNanos());
        }
      }
    }
    return launched >= ticket;
  }

  private void noteUse(GpuStream stream, long ticket) {
    synchronized (streams) {
      if (!streams.contains(stream.id())) {
        streams.removeIf((_, last) -> hasSucceeded(last));
      }
      streams.put(stream.id(), ticket);
    }
  }

  /** The latest call on an exposed stream, through any of its wrappers, or 0. */
  long latestOn(GpuStream stream) {
    synchronized (streams) {
      return streams.get(stream.id());
    }
  }

  /** Whether a launch on this rank's own stream would not block. */
  boolean hasRoom() {
    return launched - status.finished() < MOST_AHEAD;
  }

  /** Launches this rank's kernel on a stream, or on its own one. */
  void launch(Request request, @Nullable GpuStream stream) {
    long handle = stream == null ? ownStream : stream.peekHandle();
    moveTo(stream == null ? OWN_STREAM : stream.id(), handle);
    launcher.launch(request, handle);
    launched = request.ticket;
  }

  /** Launches one kernel for all ranks, on this one's own stream. */
  void launchFused(Request[] requests, Lane[] lanes) {
    for (Lane lane : lanes) {
      lane.moveTo(FUSED, ownStream);
    }
    launcher.launchFused(requests, ownStream);
    for (Lane lane : lanes) {
      lane.launched = requests[0].ticket;
    }
  }

  private void moveTo(long queue, long handle) {
    if (queue != lastQueue || handle == GpuStream.PER_THREAD) {
      delay(handle, launched);
      lastQueue = queue;
    }
  }

  /** Makes later work on a stream wait for a call that was not launched there. */
  void precede(long ticket, GpuStream stream) {
    fuser.separateThrough(ticket);
    noteUse(stream, ticket);
    awaitLaunch(ticket);
    if (isBusy()) {
      status.neverReuse(); // nothing of ours follows this wait, so we cannot tell when it is over
      delay(stream.peekHandle(), Math.min(ticket, launched));
    }
  }

  /**
   * Unlike an event, this needs no call on the earlier stream, which its owner may have destroyed.
   * It has no time-out, but every kernel ends and then writes the word.
   */
  private void delay(long stream, long ticket) {
    if (status.finished() < ticket) {
      device.callInTurn(
          cuStreamWaitValue64_v2, stream, status.addressOfFinished(), ticket, WAIT_UNTIL_AT_LEAST);
    }
  }

  long enqueued() {
    return enqueued;
  }

  /** Whether a kernel of this rank is queued or running. */
  boolean isBusy() {
    return status.finished() < launched && !lost;
  }

  boolean hasSucceeded(long ticket) {
    if (status.finished() < ticket) {
      return false;
    }
    long failed = status.failed();
    return failed == 0 || failed > ticket;
  }

  /** Throws unless a call that has ended has succeeded. */
  void checkOutcome(long ticket) {
    if (!hasSucceeded(ticket)) {
      health.check();
    }
  }

  /** Waits until a call has succeeded, or the rank has failed and the call's kernels have ended. */
  void await(long ticket) {
    Backoff backoff = new Backoff();
    long seen = status.finished();
    while (!hasSucceeded(ticket) && !hasStopped(ticket)) {
      if (pause(backoff)) {
        continue;
      }
      long finished = status.finished();
      if (finished != seen) {
        seen = finished;
        backoff.reset();
      } else if (isBusy() && status.stalled() <= finished && backoff.stalledNanos() < WATCH_NANOS) {
        Thread.yield(); // the kernel may be at work, and a sleeper would be late by a part of that
      } else {
        sleep(backoff.napNanos());
      }
    }
  }

  /** Spins or yields once. Returns false instead once it is time to sleep. */
  private boolean pause(Backoff backoff) {
    fuser.catchUp();
    if (backoff.pause()) {
      return true;
    }
    if (Thread.currentThread().isInterrupted() && health.failure() == null) {
      health.fail(Patience.interrupted());
    }
    return false;
  }

  private static void sleep(long nanos) {
    boolean interrupted = Thread.interrupted();
    LockSupport.parkNanos(nanos);
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  private boolean hasStopped(long ticket) {
    if (health.failure() == null) {
      return false;
    }
    abortKernels(); // first, since a launch that is under way may wait for one of them
    fuser.drop(this);
    return !isBusy() || status.finished() >= ticket;
  }

  /** After a failure: makes the rank's kernels give up waiting. */
  void abortKernels() {
    unlessClosed(status::abort);
  }

  /** Throws if some kernel, ours or not, has faulted: CUDA then runs nothing more on this GPU. */
  void checkContext() {
    int result = device.invoke(cuStreamQuery, ownStream, 0, 0, 0);
    if (result != Driver.SUCCESS && result != Driver.NOT_READY) {
      JcclException failure = health.fail(cuStreamQuery.error(result));
      lost = true;
      throw failure;
    }
  }

  boolean isClosed() {
    return closed;
  }

  /** Runs an action that needs what closing frees, and keeps the rank open meanwhile. */
  synchronized void unlessClosed(Runnable action) {
    if (!closed) {
      action.run();
    }
  }

  void close() {
    await(enqueued);
    synchronized (this) {
      closed = true;
    }
    device.lanes.remove(this);
    holds.releaseAll();
  }
}
