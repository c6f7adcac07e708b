package io.jccl.communicator;

import io.jccl.Collectives;
import io.jccl.JcclException;
import io.jccl.UniqueId;
import io.jccl.consensus.ConsensusRunner;
import io.jccl.health.FailureDetector;
import io.jccl.net.BootstrapHandle;
import io.jccl.os.Errors;
import io.jccl.peers.Peers;
import java.util.BitSet;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.LongSupplier;
import java.util.stream.IntStream;

/**
 * Holds what a communicator knows of its parent, and creates its successor through a shrink or a
 * grow.
 */
final class Reconfiguration {
  private final RankInitParams params;
  private final Peers peers;
  private final FailureDetector failureDetector;
  private final LongSupplier completedCollectives;
  private final ConsensusRunner consensus;

  /** Each rank's {@link Peers#parentProgress}; empty if there is no parent. */
  private final long[] parentProgresses;

  /**
   * The number of aborts so far. It is a count, because only an abort during a shrink or grow ends
   * that operation.
   */
  private final AtomicInteger aborts = new AtomicInteger();

  Reconfiguration(
      RankInitParams params,
      Peers peers,
      FailureDetector failureDetector,
      LongSupplier completedCollectives) {
    this.params = params;
    this.peers = peers;
    this.failureDetector = failureDetector;
    this.completedCollectives = completedCollectives;
    consensus = new ConsensusRunner(peers, failureDetector);
    parentProgresses =
        peers.parentProgress(0) < 0
            ? new long[0]
            : IntStream.range(0, peers.size()).mapToLong(peers::parentProgress).toArray();
  }

  int parentRank(int rank) {
    if (parentProgress(rank) < 0) {
      return -1;
    }
    return params.parentRanks().isEmpty() ? rank : params.parentRanks().get(rank);
  }

  long parentProgress(int rank) {
    if (parentProgresses.length == 0) {
      throw new IllegalStateException(
          "this communicator has no parent; expected one from split, shrink or grow");
    }
    params.checkRank(rank);
    return parentProgresses[rank];
  }

  CommunicatorImpl shrink(Collectives calls) {
    Runnable checkCancelled = newCancellationCheck();
    try (Shrink shrink = new Shrink(params, peers, drainCollectives(calls), new BitSet())) {
      return shrink.run(consensus, checkCancelled);
    }
  }

  /**
   * Shrinks without the participation of the excluded ranks. This makes no collective call, so it
   * does not fail the parent.
   */
  CommunicatorImpl shrinkWithout(BitSet excluded) {
    try (Shrink shrink = new Shrink(params, peers, completedCollectives.getAsLong(), excluded)) {
      return shrink.run(consensus, newCancellationCheck());
    }
  }

  CommunicatorImpl grow(Collectives calls, int size, UniqueId id) {
    if (size < peers.size() || size > BootstrapHandle.MAX_RANKS) {
      throw new IllegalArgumentException(
          "size is %d; expected %d, the present size, to %d"
              .formatted(size, peers.size(), BootstrapHandle.MAX_RANKS));
    }
    return grow(calls, size, CommunicatorFactory.handle(id, params.settings()), () -> {});
  }

  CommunicatorImpl grow(
      Collectives calls, int size, BootstrapHandle handle, Runnable checkJoiningRanks) {
    Runnable checkCancelled = newCancellationCheck();
    RankInitParams child = params.successor(handle, size, List.of(), drainCollectives(calls));
    failureDetector.check();
    return new Grow(peers, failureDetector)
        .run(child, consensus, checkCancelled, checkJoiningRanks);
  }

  Optional<CommunicatorImpl> admitReplacements(Collectives calls) {
    try (AdmitReplacements admission =
        new AdmitReplacements(calls, params, peers.rank(), failureDetector)) {
      return admission.run(this);
    }
  }

  /** Cancels a shrink or grow that another thread is running. */
  void cancel() {
    aborts.incrementAndGet();
  }

  /** Tells the joining ranks that the existing ranks have decided against this communicator. */
  void discard() {
    consensus.discard();
  }

  /**
   * Waits until all collectives have ended, and returns how many succeeded. If nothing has failed,
   * this runs a barrier, so a rank that has not arrived is reported as in any other call.
   */
  private long drainCollectives(Collectives calls) {
    try {
      calls.barrier();
      return completedCollectives.getAsLong() - 1;
    } catch (JcclException e) {
      return completedCollectives.getAsLong();
    }
  }

  /**
   * Returns a check that throws if the caller is interrupted, or if the communicator is aborted
   * from now on.
   */
  private Runnable newCancellationCheck() {
    int before = aborts.get();
    return () -> {
      if (Thread.currentThread().isInterrupted()) {
        throw Errors.interrupted();
      }
      if (aborts.get() != before) {
        throw Errors.aborted();
      }
    };
  }
}
