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
 * Whether a rank has failed, and whether its peers give it reason to. The first failure stands for
 * good, and is on the rank's board before any call throws it. Any thread may use this.
 */
public final class FailureDetector implements AutoCloseable {
  /**
   * How long a call must have stalled before it heeds the failure of a rank on another machine.
   * That one may have done its part and exited, and its data may still be on the way.
   */
  private static final long HEARSAY_NANOS = 25_000_000;

  /** How long a call must have stalled before ranks look at each other's {@code RankStatus}. */
  private static final long SUSPICION_NANOS = 100_000_000;

  private final Peers peers;
  private final SharedRankState sharedState;
  private final RefusalTracker refusalTracker;
  private final StallReporter stallReporter;
  private final Timeout timeout;
  private final WaitGraph.Member member;
  private final Log log;
  private final AtomicInteger awaiters = new AtomicInteger();
  private final AtomicInteger futures = new AtomicInteger();
  private volatile @Nullable JcclException failure;
  private volatile boolean seen;
  private volatile long caller;
  private boolean retired; // guarded by this
  private Consumer<JcclException> witness = _ -> {}; // guarded by this

  public FailureDetector(String communicator, Peers peers, Timeout timeout, Log log) {
    this.peers = peers;
    this.sharedState = peers.sharedState();
    this.member = new WaitGraph.Member(communicator, peers, () -> caller);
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

  /** The communicator's own, for all calls that have no other. */
  public Duration timeout() {
    return timeout.limit();
  }

  /** Enters the rank in the {@link WaitGraph}, until this is closed. */
  public void open() {
    WaitGraph.add(member);
  }

  public WaitProbe newProbe() {
    return new WaitProbe(member);
  }

  public @Nullable JcclException failure() {
    return failure;
  }

  /** Has {@code witness} see the failure after the peers were told, and before a call throws it. */
  public synchronized void whenFailed(Consumer<JcclException> witness) {
    this.witness = witness;
  }

  /** Counts threads that begin, or with -1 cease, to wait for work whose failure they will see. */
  public void countAwaiters(int more) {
    awaiters.addAndGet(more);
  }

  public boolean isAwaited() {
    return awaiters.get() > 0;
  }

  /** Counts the futures of unfinished work, for which a thread may or may not be waiting. */
  public void countFutures(int more) {
    futures.addAndGet(more);
  }

  public boolean mayBeAwaited() {
    return isAwaited() || futures.get() > 0;
  }

  /** Notes that the program is being given the rank's failure, if there is one. */
  public void markSeen() {
    if (failure != null) {
      seen = true;
    }
  }

  /** Whether the program has been given the rank's failure, or has aborted. */
  public boolean isSeen() {
    return seen;
  }

  /** Comes before each call, and throws if this rank or any other is known to have failed. */
  public void beginCall() {
    long thread = Thread.currentThread().threadId();
    if (caller != thread) {
      caller = thread;
    }
    if (sharedState.takeNews()) {
      checkAll();
    } else {
      check();
    }
  }

  /** Throws if this rank has failed. */
  public void check() {
    JcclException failed = failure;
    if (failed != null) {
      throw again(failed);
    }
  }

  /** Fails this rank, unless it has failed before, and wakes everyone. Returns what to throw. */
  public synchronized JcclException fail(JcclException cause) {
    if (failure != null) {
      return again(failure);
    }
    if (!retired) {
      announce(cause);
      log.warn("rank " + peers.rank() + ": " + cause.getMessage());
    }
    return cause;
  }

  /**
   * Fails this rank at its user's wish. If that breaks off calls, all ranks fail. Otherwise only
   * those fail that go on to need this one.
   */
  public synchronized void abort(JcclException cause, BooleanSupplier hasUnfinishedCalls) {
    if (failure == null && !retired) {
      // A call that begins now either sees this, or is seen below. It cannot end before peers have
      // been told, because it ends through fail.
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

  /** Whether the rank has aborted with no call under way. */
  public synchronized boolean hasLeft() {
    return !retired && sharedState.hasAborted();
  }

  private void announce(JcclException cause) {
    peers.announce(FailureMessage.of(cause, peers.rank()));
    try {
      witness.accept(cause);
    } finally {
      failure = cause;
      sharedState.signalNews();
    }
  }

  /** A failure to throw once more: of the same class, with the present stack. */
  public static JcclException again(JcclException first) {
    String text = String.valueOf(first.getMessage());
    JcclException copy =
        switch (first) {
          case RankFailedException failed -> new RankFailedException(failed.ranks(), text);
          case MismatchException _ -> new MismatchException(text);
          case JcclTimeoutException late -> new JcclTimeoutException(late.ranks(), text);
          default -> new JcclException(first.code(), text);
        };
    return first.getCause() == null ? copy : Errors.withCause(copy, first.getCause());
  }

  /** The failure that follows from any peer having failed or died, if one has. */
  public @Nullable JcclException peerFailure(long stalledNanos) {
    JcclException near = peers.neighbourFailure();
    RemotePeers remotePeers = peers.remotePeers();
    return near != null || remotePeers == null || stalledNanos < HEARSAY_NANOS
        ? near
        : remotePeers.failure();
  }

  /** Why a peer for which this rank waits will not come, if it is known to have left. */
  public @Nullable JcclException absence(int peer) {
    return peers.absence(peer);
  }

  /** Why a call that has waited so long for a peer cannot succeed, if that is known. */
  public @Nullable JcclException diagnose(Call call, int peer, long stalledNanos) {
    return call.onGpu ? null : examine(call, peer, stalledNanos); // else the watchdog's to say
  }

  /** The same for the watchdog, which knows a call by what its kernel has reported. */
  public @Nullable JcclException diagnoseOnGpu(CallRecord stalled, int peer, long stalledNanos) {
    Call call = new Call();
    call.kind = stalled.kind();
    call.signature = stalled.signature();
    call.count = call.kind == CallKind.ALL_TO_ALL_UNEVEN ? 0 : stalled.count(); // else of a part
    return examine(call, peer, stalledNanos);
  }

  private @Nullable JcclException examine(Call call, int peer, long stalledNanos) {
    boolean isCollective = !call.kind.isTransfer();
    RemotePeers remotePeers = peers.remotePeers();
    JcclException mismatch = null;
    if (isCollective && remotePeers == null) {
      mismatch = peers.localPeers().sharedState(peer).gpuCallAgainst(peers.rank(), call);
    } else if (isCollective && remotePeers != null && stalledNanos > SUSPICION_NANOS) {
      // Different calls may have different schedules, whose messages never meet.
      refusalTracker.stalledIn(call);
      mismatch = remotePeers.disagreement(call);
    }
    JcclException trouble = mismatch != null ? mismatch : absence(peer);
    trouble = trouble != null ? trouble : peers.abortBefore(peer, call, stalledNanos);
    return trouble != null || stalledNanos < SUSPICION_NANOS
        ? trouble
        : refusalTracker.verdict(peer, call.callRecord());
  }

  /** Throws if this rank has failed, or fails and throws if any other is known to have. */
  public synchronized void checkAll() {
    check();
    if (!retired) {
      failOn(peerFailure(Long.MAX_VALUE));
    }
  }

  /**
   * Follows the last read of lent memory. A lender that has failed has returned to its caller, who
   * may have reused the buffer while it was being read.
   */
  public void checkLenders() {
    VarHandle.acquireFence();
    failOn(peers.neighbourFailure());
  }

  /** Fails and throws if a peer can no longer receive what is about to be sent to it. */
  public void checkReceiver(int peer) {
    failOn(peers.departure(peer));
  }

  /** Fails and throws if ranks do not answer, once a wait that is no call's nears the time-out. */
  public void checkSilent(String what, long waitedNanos) {
    failOn(stallReporter.silence(what, waitedNanos));
  }

  /** Stops touching the boards, which are about to be freed. */
  @Override
  public synchronized void close() {
    retired = true;
    WaitGraph.remove(member);
    refusalTracker.retire();
    stallReporter.retire();
  }

  private void failOn(@Nullable JcclException trouble) {
    if (trouble != null) {
      throw fail(trouble);
    }
  }
}
