package io.jccl.control;

import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.MismatchException;
import io.jccl.RankFailedException;
import io.jccl.call.Call;
import io.jccl.net.Failure;
import io.jccl.os.Errors;
import io.jccl.trace.Log;
import java.lang.invoke.VarHandle;
import java.time.Duration;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Whether a rank has failed, and whether its peers give it reason to. The first failure stands for
 * good, and is on the rank's board before any call throws it. Any thread may use this.
 */
public final class Health implements AutoCloseable {
  /**
   * How long a call must have stalled before it heeds the failure of a rank on another machine.
   * That one may have done its part and exited, and its data may still be on the way.
   */
  private static final long HEARSAY_NANOS = 50_000_000;

  /** How long a call must have stalled before ranks look at each other's {@link Status}. */
  private static final long SUSPICION_NANOS = 100_000_000;

  private static final long DEFERENCE_NANOS = 1_000_000_000;

  private final Peers peers;
  private final Conduct conduct;
  private final Duration timeout;
  private final Log log;
  private volatile @Nullable JcclException failure;
  private boolean retired; // guarded by this

  public Health(Peers peers, Duration timeout, Log log) {
    this.peers = peers;
    this.conduct = new Conduct(peers);
    this.timeout = timeout;
    this.log = log;
  }

  public Conduct conduct() {
    return conduct;
  }

  public Duration timeout() {
    return timeout;
  }

  public @Nullable JcclException failure() {
    return failure;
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
      peers.announce(Failure.of(cause, peers.rank()));
      failure = cause;
      log.warn("rank " + peers.rank() + ": " + cause.getMessage());
    }
    return cause;
  }

  /** A failure to throw once more: of the same class, with the present stack. */
  public static JcclException again(JcclException first) {
    String text = String.valueOf(first.getMessage());
    JcclException copy =
        switch (first) {
          case RankFailedException failed -> new RankFailedException(failed.ranks(), text);
          case MismatchException _ -> new MismatchException(text);
          case JcclTimeoutException _ -> new JcclTimeoutException(text);
          default -> new JcclException(first.code(), text);
        };
    return first.getCause() == null ? copy : Errors.withCause(copy, first.getCause());
  }

  /** The failure that follows from any peer having failed or died, if one has. */
  public @Nullable JcclException peerFailure(long stalledNanos) {
    JcclException near = peers.neighbourFailure();
    Network network = peers.network();
    return near != null || network == null || stalledNanos < HEARSAY_NANOS
        ? near
        : network.failure();
  }

  /** Why a peer for which this rank has waited so long will not come, if that is known. */
  public @Nullable JcclException absence(int peer, long stalledNanos) {
    return absence(peer, stalledNanos, false);
  }

  /** Why a call that has waited so long for a peer cannot succeed, if that is known. */
  public @Nullable JcclException diagnose(Call call, int peer, long stalledNanos) {
    boolean onHost = !call.onGpu && !call.kind.isTransfer();
    Network network = peers.network();
    JcclException mismatch = null;
    if (onHost && network == null) {
      mismatch = peers.neighbours().board(peer).gpuCallAgainst(peers.rank(), call);
    } else if (onHost && network != null && stalledNanos > SUSPICION_NANOS) {
      // Different calls may have different schedules, whose messages never meet.
      conduct.stalledIn(call);
      mismatch = network.disagreement(call);
    }
    return mismatch != null ? mismatch : absence(peer, stalledNanos, call.kind.isTransfer());
  }

  private @Nullable JcclException absence(int peer, long stalledNanos, boolean inTransfer) {
    JcclException left = peers.absence(peer);
    return left != null || stalledNanos < SUSPICION_NANOS
        ? left
        : conduct.verdict(peer, inTransfer);
  }

  /** Fails and throws if a rank of this machine has failed or died. */
  public void checkPeers() {
    failOn(peers.neighbourFailure());
  }

  /**
   * Follows the last read of lent memory. A lender that has failed has returned to its caller, who
   * may have reused the buffer while it was being read.
   */
  public void checkLenders() {
    VarHandle.acquireFence();
    checkPeers();
  }

  /** Fails and throws if a peer can no longer receive what is about to be sent to it. */
  public void checkReceiver(int peer) {
    failOn(peers.departure(peer));
  }

  /**
   * Whether a wait has lasted too long. If the peers have all stalled in the same call, they are
   * waiting for someone else, whom they get the time to name.
   */
  public boolean isOverdue(List<Integer> awaited, Call call, long stalledNanos) {
    boolean isSecondHand =
        peers.network() != null
            && !call.kind.isTransfer()
            && awaited.stream().allMatch(peer -> peers.status(peer).signature() == call.signature);
    return stalledNanos - (isSecondHand ? DEFERENCE_NANOS : 0) > timeout.toNanos();
  }

  public JcclTimeoutException timedOut(List<Integer> awaited, String call) {
    Network network = peers.network();
    return Patience.timedOut(
        "rank " + peers.rank() + ", in " + call + ",",
        awaited,
        timeout,
        network == null ? "" : network.obstacles());
  }

  /** Stops touching the boards, which are about to be freed. */
  @Override
  public synchronized void close() {
    retired = true;
    conduct.retire();
  }

  private void failOn(@Nullable JcclException trouble) {
    if (trouble != null) {
      throw fail(trouble);
    }
  }
}
