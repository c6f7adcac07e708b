package io.jccl.control;

import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.MismatchException;
import io.jccl.RankFailedException;
import io.jccl.call.Call;
import io.jccl.control.Neighbours.Presence;
import io.jccl.os.Errors;
import io.jccl.trace.Log;
import io.jccl.wait.Bell;
import java.lang.invoke.VarHandle;
import java.time.Duration;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Whether a rank has failed, and whether its peers give it reason to. The first failure stands for
 * good, and is on the rank's board before any call throws it. Any thread may use this.
 */
public final class Health implements AutoCloseable {
  /** How long a rank whose call was refused has to make the right one, while a peer waits. */
  private static final long REFUSAL_GRACE_NANOS = 1_000_000_000;

  private final Neighbours neighbours;
  private final Board board;
  private final Duration timeout;
  private final Log log;
  private volatile @Nullable JcclException failure;
  private volatile long refusals;
  private volatile boolean refusalShown;
  private boolean retired; // guarded by this

  public Health(Neighbours neighbours, Duration timeout, Log log) {
    this.neighbours = neighbours;
    this.board = neighbours.board(neighbours.rank());
    this.timeout = timeout;
    this.log = log;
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
      board.poison(cause);
      failure = cause;
      Bell.fence();
      for (int rank = 0; rank < neighbours.size(); rank++) {
        neighbours.board(rank).bell().ring();
      }
      log.warn("rank " + neighbours.rank() + ": " + cause.getMessage());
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
  public @Nullable JcclException peerFailure() {
    // Boards first: a peer that failed and then exited has said why.
    for (int peer = 0; peer < neighbours.size(); peer++) {
      JcclException failed = peer == neighbours.rank() ? null : neighbours.board(peer).failure();
      if (failed != null) {
        return failed;
      }
    }
    for (int peer = 0; peer < neighbours.size(); peer++) {
      if (neighbours.presence(peer) == Presence.DEAD) {
        return blame(peer, "died, or exited without closing its communicator");
      }
    }
    return neighbours.fault();
  }

  /** Why a peer for which this rank has waited so long will not come, if that is known. */
  public @Nullable JcclException absence(int peer, long stalledNanos) {
    if (neighbours.presence(peer) == Presence.CLOSED) {
      JcclException failed = neighbours.board(peer).failure();
      return failed != null ? failed : blame(peer, "closed its communicator while it was needed");
    }
    // If this rank's call was refused too, the two made the same mistake and are still in step.
    if (stalledNanos > REFUSAL_GRACE_NANOS
        && !refusalShown
        && neighbours.board(peer).hasRefusal()) {
      return blame(peer, "did not make its call: " + neighbours.board(peer).refusal());
    }
    return null;
  }

  /** The mismatch, if a peer went to the GPU where this rank is in a collective on the host. */
  public @Nullable JcclException detour(int peer, Call call) {
    return call.onGpu || call.kind.isTransfer()
        ? null
        : neighbours.board(peer).gpuCallAgainst(neighbours.rank(), call);
  }

  /** Fails and throws on a {@link #peerFailure}. */
  public void checkPeers() {
    failOn(peerFailure());
  }

  /** Fails and throws on an {@link #absence}. */
  public void checkAwaited(int peer, long stalledNanos) {
    failOn(absence(peer, stalledNanos));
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
    if (neighbours.presence(peer) != Presence.HERE || neighbours.board(peer).hasFailed()) {
      checkPeers();
      checkAwaited(peer, 0);
    }
  }

  public JcclTimeoutException timedOut(List<Integer> awaited, String call) {
    return Patience.timedOut("rank " + neighbours.rank() + ", in " + call + ",", awaited, timeout);
  }

  /** Tells waiting peers that this rank's call threw before it was made. */
  public synchronized void refuse(Throwable reason) {
    refusals = refusals + 1;
    refusalShown = true;
    board.showRefusal(reason.toString());
  }

  /** How many calls have been refused so far. */
  public long refusals() {
    return refusals;
  }

  /** Notes the success of a call that was made when {@link #refusals} had the given value. */
  public void succeeded(long refusalsBefore) {
    if (refusalShown) {
      synchronized (this) {
        if (refusalsBefore == refusals) {
          refusalShown = false;
          board.showRefusal(null);
        }
      }
    }
  }

  /** Stops touching the boards, which are about to be freed. */
  @Override
  public synchronized void close() {
    retired = true;
  }

  private void failOn(@Nullable JcclException trouble) {
    if (trouble != null) {
      throw fail(trouble);
    }
  }

  private RankFailedException blame(int peer, String what) {
    return new RankFailedException(List.of(peer), neighbours.describe(peer) + " " + what);
  }
}
