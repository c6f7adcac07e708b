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
 * <p>The rank's own thread launches only while the fuser has none of its calls, so never both do.
 */
final class Lane {
  private static final int WAIT_UNTIL_AT_LEAST = 0;

  final int rank;
  final GpuDevice device;
  final Health health;
  final Status status;
  final Holds holds = new Holds();

  private final Fuser fuser;
  private final Launcher launcher;
  private final long ownStream;
  private final Request request = new Request();

  private volatile long enqueued;
  private volatile long launched;
  private volatile boolean lost;
  private volatile boolean closed;

  /** Where the last launch went: a {@link GpuStream}, this lane's own stream, or the fuser. */
  private @Nullable Object lastQueue;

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
    enqueued = ticket;
    if (exposed != null || !fuser.offer(this, call, ticket)) {
      fuser.separateThrough(ticket);
      request.set(call, ticket, fuser.ranks());
      launch(request, exposed);
    }
  }

  /** Launches this rank's kernel on a stream, or on its own one. */
  void launch(Request request, @Nullable GpuStream stream) {
    long handle = stream == null ? ownStream : stream.peekHandle();
    moveTo(stream == null ? this : stream, handle);
    launcher.launch(request, handle);
    launched = request.ticket;
  }

  /** Launches one kernel for all ranks, on this one's own stream. */
  void launchFused(Request[] requests, Lane[] lanes) {
    for (Lane lane : lanes) {
      lane.moveTo(fuser, ownStream);
    }
    launcher.launchFused(requests, ownStream);
    for (Lane lane : lanes) {
      lane.launched = requests[0].ticket;
    }
  }

  @SuppressWarnings("ReferenceEquality") // a handle may be reused for another stream
  private void moveTo(Object queue, long handle) {
    if (queue != lastQueue || handle == GpuStream.PER_THREAD) {
      delay(handle, launched);
      lastQueue = queue;
    }
  }

  /** Makes later work on a stream wait for a call that was not launched there. */
  void precede(long ticket, long stream) {
    fuser.separateThrough(ticket);
    if (isBusy()) {
      status.neverReuse(); // nothing of ours follows this wait, so we cannot tell when it is over
      delay(stream, Math.min(ticket, launched));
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

  /** Waits until a call has succeeded, or the rank has failed and its kernels have ended. */
  void await(long ticket) {
    Backoff backoff = new Backoff();
    while (!hasSucceeded(ticket) && !hasStopped(ticket)) {
      if (backoff.pause()) {
        continue;
      }
      if (Thread.currentThread().isInterrupted() && health.failure() == null) {
        health.fail(Patience.interrupted());
      }
      if (isBusy() && status.stalled() <= status.finished()) {
        backoff.reset(); // the GPU is at work, and a sleeper would be late by a part of that
      } else {
        sleep(backoff.napNanos());
      }
    }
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
    stop();
    return !isBusy() || status.finished() >= ticket;
  }

  /** After a failure: drops the calls that are not launched, and releases the kernels. */
  void stop() {
    fuser.drop(this);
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
    holds.releaseAll();
  }
}
