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
    Collectives parent, RankInitParams params, Peers peers, FailureDetector health, long progress) {
  private static final int COLOR = 0;
  private static final int KEY = 1;
  private static final int NONCE = 2;
  private static final int WISH = 3;

  private static final long EXPLANATION_NANOS = 1_000_000_000;

  /** Returns the new communicator, or null for a negative color. */
  @Nullable Communicator run(int color, int key) {
    long[] wishes = new long[WISH * peers.size()];
    // The nonce distinguishes the child from the children of any other parent with the same id.
    parent.allGather(
        Buffer.of(new long[] {color, key, new SecureRandom().nextLong()}), Buffer.of(wishes));
    List<Integer> members =
        IntStream.range(0, peers.size())
            .filter(rank -> color >= 0 && wishes[WISH * rank + COLOR] == color)
            .boxed()
            .sorted(Comparator.comparingLong(rank -> wishes[WISH * rank + KEY]))
            .toList();
    try {
      return join(params.child("split " + wishes[NONCE] + " " + color, members, progress));
    } catch (JcclException e) {
      health.check();
      // The parent must fail too, because the other ranks may be waiting for this one.
      throw health.fail(inParentsTerms(e, members));
    }
  }

  private @Nullable Communicator join(RankInitParams child) {
    int rank = child.parents().indexOf(peers.rank());
    if (rank < 0) {
      parent.barrier();
      standBy();
      return null;
    }
    RankLayout layout = peers.layout().select(child.parents());
    try (InProcessRendezvous.Seat seat = InProcessRendezvous.enter(child, rank)) {
      parent.barrier();
      if (layout.machines() == 1 && seat.areAllHere()) {
        standBy();
        return seat.communicatorIfAllAreHere();
      }
      long start = System.nanoTime();
      return CommunicatorAssembler.of(
          child,
          Bootstrap.reconvene(
              child.apply(rank, () -> watch(start)),
              layout,
              card -> ofMembers(share(card), child),
              this::barrier));
    }
  }

  /**
   * Takes part in the parent's collectives, which the ranks of other colors need for their
   * bootstrap.
   */
  private void standBy() {
    share(new byte[0]);
    barrier();
  }

  private List<byte[]> share(byte[] card) {
    try {
      return peers.remotePeers() == null
          ? List.of()
          : ByteArrayCollectives.allGather(parent, peers.size(), card);
    } catch (JcclException e) {
      throw inChildsTerms(e);
    }
  }

  private static List<byte[]> ofMembers(List<byte[]> cards, RankInitParams child) {
    return cards.isEmpty() ? cards : child.parents().stream().map(cards::get).toList();
  }

  private void barrier() {
    try {
      if (peers.remotePeers() != null) {
        parent.barrier();
      }
    } catch (JcclException e) {
      throw inChildsTerms(e);
    }
  }

  /**
   * Converts a failure of the parent into one that blames no rank, because the child's ranks would
   * misread the parent's rank numbers. The child's bootstrap ends with the result, and the parent
   * keeps the original for {@link #run} to throw.
   */
  private JcclException inChildsTerms(JcclException failure) {
    return Errors.remote(
        "in the communicator that was split, " + health.fail(failure).getMessage());
  }

  private void watch(long since) {
    try {
      health.checkAll();
      health.checkSilent("split", System.nanoTime() - since);
    } catch (JcclException e) {
      throw inChildsTerms(e);
    }
  }

  private JcclException inParentsTerms(JcclException failure, List<Integer> members) {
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
        yield new JcclTimeoutException(ranks, "ranks " + ranks + " were late " + text);
      }
      default -> failure;
    };
  }

  /**
   * Waits briefly for the parent to learn of a peer's failure, and returns it or null. A rank may
   * have left the child only because another rank failed.
   */
  private @Nullable JcclException awaitCause() {
    for (long start = System.nanoTime(); ; Polling.pause(start)) {
      JcclException cause = health.peerFailure(Long.MAX_VALUE);
      if (cause != null || System.nanoTime() - start > EXPLANATION_NANOS) {
        return cause;
      }
    }
  }
}
