package io.jccl.communicator;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.RankFailedException;
import io.jccl.bootstrap.Bootstrap;
import io.jccl.engine.ByteArrayCollectives;
import io.jccl.health.FailureDetector;
import io.jccl.os.Errors;
import io.jccl.peers.Peers;
import io.jccl.peers.RankLayout;
import io.jccl.wait.MonotonicClock;
import io.jccl.wait.Polling;
import java.security.SecureRandom;
import java.util.Comparator;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Runs one rank's side of {@link Communicator#split}. Collectives on the parent take the place of a
 * bootstrap server.
 */
record Split(
    Collectives parent,
    RankInitParams params,
    Peers peers,
    FailureDetector failureDetector,
    long completedCollectives) {
  private static final int COLOR = 0;
  private static final int KEY = 1;
  private static final int NONCE = 2;
  private static final int REQUEST_WORDS = 3;

  private static final long CAUSE_WAIT_NANOS = 1_000_000_000;

  /** Returns the new communicator, or null for a negative color. */
  @Nullable Communicator run(int color, int key) {
    long[] requests = new long[REQUEST_WORDS * peers.size()];
    // The nonce distinguishes the child from the children of any other parent with the same id.
    parent.allGather(
        Buffer.of(new long[] {color, key, new SecureRandom().nextLong()}), Buffer.of(requests));
    List<Integer> members =
        IntStream.range(0, peers.size())
            .filter(rank -> color >= 0 && requests[REQUEST_WORDS * rank + COLOR] == color)
            .boxed()
            .sorted(Comparator.comparingLong(rank -> requests[REQUEST_WORDS * rank + KEY]))
            .toList();
    try {
      return join(
          params.child("split " + requests[NONCE] + " " + color, members, completedCollectives));
    } catch (JcclException e) {
      failureDetector.check();
      // The parent must fail too, because the other ranks may be waiting for this one.
      throw failureDetector.fail(toParentFailure(e, members));
    }
  }

  private @Nullable Communicator join(RankInitParams child) {
    int rank = child.parentRanks().indexOf(peers.rank());
    if (rank < 0) {
      parent.barrier();
      assistOtherColors();
      return null;
    }
    RankLayout layout = peers.layout().select(child.parentRanks());
    try (InProcessRendezvous.RankRegistration registration =
        InProcessRendezvous.register(child, rank)) {
      parent.barrier();
      if (layout.machines() == 1 && registration.areAllRegistered()) {
        assistOtherColors();
        return registration.communicatorIfAllRegistered();
      }
      long start = MonotonicClock.nanoTime();
      return CommunicatorAssembler.of(
          child,
          Bootstrap.runWithLayout(
              child.startInit(rank, () -> checkParent(start)),
              layout,
              peerInfo -> selectMembers(allGatherPeerInfo(peerInfo), child),
              this::barrier));
    }
  }

  /**
   * Takes part in the parent's collectives, which the ranks of other colors need for their
   * bootstrap.
   */
  private void assistOtherColors() {
    allGatherPeerInfo(new byte[0]);
    barrier();
  }

  private List<byte[]> allGatherPeerInfo(byte[] peerInfo) {
    try {
      return peers.remotePeers() == null
          ? List.of()
          : ByteArrayCollectives.allGather(parent, peers.size(), peerInfo);
    } catch (JcclException e) {
      throw toChildFailure(e);
    }
  }

  private static List<byte[]> selectMembers(List<byte[]> peerInfos, RankInitParams child) {
    return peerInfos.isEmpty()
        ? peerInfos
        : child.parentRanks().stream().map(peerInfos::get).toList();
  }

  private void barrier() {
    try {
      if (peers.remotePeers() != null) {
        parent.barrier();
      }
    } catch (JcclException e) {
      throw toChildFailure(e);
    }
  }

  /**
   * Converts a failure of the parent into one that blames no rank, because the child's ranks would
   * misread the parent's rank numbers. The child's bootstrap ends with the result, and the parent
   * keeps the original for {@link #run} to throw.
   */
  private JcclException toChildFailure(JcclException failure) {
    return Errors.remote(
        "in the communicator that was split, " + failureDetector.fail(failure).getMessage());
  }

  private void checkParent(long startNanos) {
    try {
      failureDetector.checkAll();
      failureDetector.checkUnresponsive("split", MonotonicClock.nanoTime() - startNanos);
    } catch (JcclException e) {
      throw toChildFailure(e);
    }
  }

  private JcclException toParentFailure(JcclException failure, List<Integer> members) {
    String text = "during split; in the new communicator, " + failure.getMessage();
    return switch (failure) {
      case RankFailedException child -> {
        List<Integer> ranks = child.ranks().stream().map(members::get).toList();
        JcclException cause = awaitCause();
        yield cause != null
            ? cause
            : new RankFailedException(ranks, "ranks " + ranks + " failed " + text);
      }
      case JcclTimeoutException child -> {
        List<Integer> ranks = child.ranks().stream().map(members::get).toList();
        JcclException cause = ranks.isEmpty() ? awaitCause() : null;
        yield cause != null
            ? cause
            : new JcclTimeoutException(ranks, "ranks " + ranks + " were late " + text);
      }
      default -> failure;
    };
  }

  /**
   * Waits briefly for the parent to learn of a peer's failure, and returns it or null. A rank may
   * have left the child only because another rank failed.
   */
  private @Nullable JcclException awaitCause() {
    for (long start = MonotonicClock.nanoTime(); ; Polling.pause(start)) {
      JcclException cause = failureDetector.peerFailure(Long.MAX_VALUE);
      if (cause != null || MonotonicClock.nanoTime() - start > CAUSE_WAIT_NANOS) {
        return cause;
      }
    }
  }
}
