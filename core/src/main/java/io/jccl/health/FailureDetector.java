package io.jccl.health;

import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.MismatchException;
import io.jccl.RankFailedException;
import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.call.CallRecord;
import io.jccl.call.Timeout;
import io.jccl.net.FailureMessage;
import io.jccl.os.Errors;
import io.jccl.peers.Peers;
import io.jccl.peers.RemotePeers;
import io.jccl.peers.state.SharedRankState;
import io.jccl.trace.Log;
import java.lang.invoke.VarHandle;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Records whether a rank has failed, and checks its peers for reasons to fail it. The first failure
 * is permanent, and is published in the rank's shared state before any call throws it. Any thread
 * may use this class.
 */
public final class FailureDetector implements AutoCloseable {
  /**
   * How long a call must have stalled before it acts on the failure of a rank on another machine.
   * That rank may have done its part and exited, and its data may still be in flight.
   */
  private static final long REMOTE_FAILURE_DELAY_NANOS = 25_000_000;

  /** How long a call must have stalled before ranks read each other's {@code RankStatus}. */
  private static final long STATUS_CHECK_DELAY_NANOS = 100_000_000;

  private final Peers peers;
  private final SharedRankState sharedState;
  private final RefusalTracker refusalTracker;
  private final StallReporter stallReporter;
  private final Timeout timeout;
  private final WaitGraph.GraphRank graphRank;
  private final Log log;
  private final AtomicInteger awaiters = new AtomicInteger();
  private final AtomicInteger futures = new AtomicInteger();
  private volatile @Nullable JcclException failure;
  private volatile boolean seen;
  private volatile long callerThreadId;
  private boolean isStopped; // guarded by this
  private Consumer<JcclException> failureListener = _ -> {}; // guarded by this

  public FailureDetector(String communicator, Peers peers, Timeout timeout, Log log) {
    this.peers = peers;
    this.sharedState = peers.sharedState();
    this.graphRank = new WaitGraph.GraphRank(communicator, peers, () -> callerThreadId);
    this.refusalTracker = new RefusalTracker(peers);
    this.stallReporter = new StallReporter(peers, timeout, () -> peerFailure(Long.MAX_VALUE));
    this.timeout = timeout;
    this.log = log;
  }

  public RefusalTracker refusalTracker() {
    return refusalTracker;
  }

  public StallReporter stallReporter() {
    return stallReporter;
  }

  /** Returns the communicator's time-out, which applies to every call that has none of its own. */
  public Duration timeout() {
    return timeout.limit();
  }

  /** Adds the rank to the {@link WaitGraph}, until this detector is closed. */
  public void open() {
    WaitGraph.add(graphRank);
  }

  public WaitProbe newProbe() {
    return new WaitProbe(graphRank, () -> peerFailure(Long.MAX_VALUE));
  }

  public @Nullable JcclException failure() {
    return failure;
  }

  /**
   * Sets the listener that receives the failure after the peers have been told, and before a call
   * throws it.
   */
  public synchronized void setFailureListener(Consumer<JcclException> failureListener) {
    this.failureListener = failureListener;
  }

  /**
   * Adjusts the number of threads that are waiting for work, and so will see its failure. The
   * argument is 1 or -1.
   */
  public void addAwaiters(int delta) {
    awaiters.addAndGet(delta);
  }

  public boolean isAwaited() {
    return awaiters.get() > 0;
  }

  /**
   * Adjusts the number of futures of unfinished work. A thread may or may not be waiting for each.
   */
  public void addFutures(int delta) {
    futures.addAndGet(delta);
  }

  public boolean mayBeAwaited() {
    return isAwaited() || futures.get() > 0;
  }

  /** Records that the program is being given the rank's failure, if there is one. */
  public void markSeen() {
    if (failure != null) {
      seen = true;
    }
  }

  /** Returns whether the program has been given the rank's failure, or has aborted. */
  public boolean isSeen() {
    return seen;
  }

  /** Runs before each call, and throws if this rank or any other is known to have failed. */
  public void beginCall() {
    long thread = Thread.currentThread().threadId();
    if (callerThreadId != thread) {
      callerThreadId = thread;
    }
    if (sharedState.takeFailureFlag()) {
      checkAll();
    } else {
      check();
    }
  }

  /** Throws if this rank has failed. */
  public void check() {
    JcclException failed = failure;
    if (failed != null) {
      throw copyOf(failed);
    }
  }

  /**
   * Fails this rank and notifies its peers, unless it has already failed. Returns the exception to
   * throw.
   */
  public synchronized JcclException fail(JcclException cause) {
    if (failure != null) {
      return copyOf(failure);
    }
    if (!isStopped) {
      announce(cause);
      log.warn("rank " + peers.rank() + ": " + cause.getMessage());
    }
    return cause;
  }

  /**
   * Fails this rank at the user's request. If calls are in progress, all ranks fail. Otherwise only
   * the ranks that later need this one fail.
   */
  public synchronized void abort(JcclException cause, BooleanSupplier hasUnfinishedCalls) {
    if (failure == null && !isStopped) {
      // A call that begins now either sees the failure, or is seen by the check below. It cannot
      // end before the peers have been told, because it ends through the synchronized fail method.
      seen = true;
      failure = cause;
      if (hasUnfinishedCalls.getAsBoolean()) {
        announce(cause);
      } else {
        refusalTracker.abort();
      }
    }
    markSeen();
  }

  /** Returns whether the rank has aborted while no call was in progress. */
  public synchronized boolean hasAbortedWhileIdle() {
    return !isStopped && sharedState.hasAborted();
  }

  private void announce(JcclException cause) {
    peers.announceFailure(FailureMessage.of(cause, peers.rank()));
    try {
      failureListener.accept(cause);
    } finally {
      failure = cause;
      sharedState.raiseFailureFlag();
    }
  }

  /**
   * Copies a failure so that it can be thrown again. The copy has the same class and the current
   * stack trace.
   */
  public static JcclException copyOf(JcclException first) {
    String text = String.valueOf(first.getMessage());
    JcclException copy =
        switch (first) {
          case RankFailedException failed -> new RankFailedException(failed.ranks(), text);
          case MismatchException _ -> new MismatchException(text);
          case JcclTimeoutException timedOut -> new JcclTimeoutException(timedOut.ranks(), text);
          default -> new JcclException(first.code(), text);
        };
    return first.getCause() == null ? copy : Errors.withCause(copy, first.getCause());
  }

  /** Returns the exception for a peer that has failed or died, or null if none is known. */
  public @Nullable JcclException peerFailure(long stalledNanos) {
    JcclException localFailure = peers.localPeerFailure();
    RemotePeers remotePeers = peers.remotePeers();
    return localFailure != null || remotePeers == null || stalledNanos < REMOTE_FAILURE_DELAY_NANOS
        ? localFailure
        : remotePeers.failure();
  }

  /**
   * Returns the exception for an awaited peer that has left or whose link is lost, or else null.
   */
  public @Nullable JcclException failureIfUnavailable(int peer) {
    return peers.failureIfUnavailable(peer);
  }

  /**
   * Returns the reason why a host call that is stalled on a peer cannot succeed, or null if none is
   * known.
   */
  public @Nullable JcclException diagnose(Call call, int peer, long stalledNanos) {
    // The GPU watchdog diagnoses GPU calls.
    return call.onGpu ? null : examine(call, peer, stalledNanos);
  }

  /**
   * Like {@link #diagnose}, for the GPU watchdog, which only knows what the call's kernel has
   * reported.
   */
  public @Nullable JcclException diagnoseOnGpu(CallRecord stalled, int peer, long stalledNanos) {
    Call call = new Call();
    call.kind = stalled.kind();
    call.signature = stalled.signature();
    // For an uneven all-to-all, the kernel reports the count of one part, which is not the call's
    // count.
    call.count = call.kind == CallKind.ALL_TO_ALL_UNEVEN ? 0 : stalled.count();
    return examine(call, peer, stalledNanos);
  }

  private @Nullable JcclException examine(Call call, int peer, long stalledNanos) {
    boolean isCollective = !call.kind.isTransfer();
    RemotePeers remotePeers = peers.remotePeers();
    JcclException mismatch = null;
    if (isCollective && remotePeers == null) {
      mismatch = peers.localPeers().sharedState(peer).findGpuMismatch(peers.rank(), call);
    } else if (isCollective && remotePeers != null && stalledNanos > STATUS_CHECK_DELAY_NANOS) {
      // Mismatched calls may run different schedules, whose messages never meet, so the ranks
      // compare their calls directly.
      refusalTracker.stalledIn(call);
      mismatch = remotePeers.findMismatch(call);
    }
    JcclException error = mismatch != null ? mismatch : failureIfUnavailable(peer);
    error = error != null ? error : peers.failureIfAborted(peer, call, stalledNanos);
    return error != null || stalledNanos < STATUS_CHECK_DELAY_NANOS
        ? error
        : refusalTracker.checkRefused(peer, call.callRecord());
  }

  /**
   * Throws if this rank has failed. If any other rank is known to have failed, this rank fails and
   * throws too.
   */
  public synchronized void checkAll() {
    check();
    if (!isStopped) {
      failOn(peerFailure(Long.MAX_VALUE));
    }
  }

  /**
   * Fails and throws if a local peer has failed. This must follow the last zero-copy read of a
   * peer's buffer. A failed owner has returned to its caller, who may have reused the buffer during
   * the read.
   */
  public void checkBufferOwners() {
    VarHandle.acquireFence();
    failOn(peers.localPeerFailure());
  }

  /** Fails and throws if a peer can no longer receive what is about to be sent to it. */
  public void checkReceiver(int peer) {
    failOn(peers.failureIfDeparted(peer));
  }

  /** Fails and throws if ranks do not answer when a wait outside any call nears the time-out. */
  public void checkUnresponsive(String what, long waitedNanos) {
    failOn(stallReporter.timeoutIfUnresponsive(what, waitedNanos));
  }

  /** Stops all access to the shared state, which is about to be freed. */
  @Override
  public synchronized void close() {
    isStopped = true;
    WaitGraph.remove(graphRank);
    refusalTracker.stop();
    stallReporter.stop();
  }

  private void failOn(@Nullable JcclException error) {
    if (error != null) {
      throw fail(error);
    }
  }
}
