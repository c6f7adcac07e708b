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

/** One rank's part in {@link Communicator#split}. The parent's collectives stand in for a root. */
record Split(
    Collectives parent, RankInitParams params, Peers peers, FailureDetector health, long progress) {
  private static final int COLOR = 0;
  private static final int KEY = 1;
  private static final int NONCE = 2;
  private static final int WISH = 3;

  private static final long EXPLANATION_NANOS = 1_000_000_000;

  /** The new communicator; null for a negative color. */
  @Nullable Communicator run(int color, int key) {
    long[] wishes = new long[WISH * peers.size()];
    // The nonce sets the child apart from those of any other parent with the same id.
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
      throw health.fail(inParentsTerms(e, members)); // the others may be waiting for this rank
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

  /** Makes the parent's collectives for the sake of other colors. */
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
   * The child's ranks would misread the numbers in a failure of the parent. So the meeting ends on
   * a plain one, and the parent keeps its own for {@link #run} to throw.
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

  /** A rank may have left the child because of another, as the parent is about to hear. */
  private @Nullable JcclException awaitCause() {
    for (long start = System.nanoTime(); ; Polling.pause(start)) {
      JcclException cause = health.peerFailure(Long.MAX_VALUE);
      if (cause != null || System.nanoTime() - start > EXPLANATION_NANOS) {
        return cause;
      }
    }
  }
}
