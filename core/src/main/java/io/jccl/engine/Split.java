package io.jccl.engine;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.JcclException;
import io.jccl.RankFailedException;
import io.jccl.control.Health;
import io.jccl.control.Layout;
import io.jccl.control.Meeting;
import io.jccl.control.Peers;
import java.security.SecureRandom;
import java.util.Comparator;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** One rank's part in {@link Communicator#split}. The parent's collectives stand in for a root. */
record Split(Collectives parent, Membership membership, Peers peers, Health health, long progress) {
  private static final int COLOR = 0;
  private static final int KEY = 1;
  private static final int NONCE = 2;
  private static final int WISH = 3;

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
      return join(membership.child("split " + wishes[NONCE] + " " + color, members, progress));
    } catch (JcclException e) {
      throw health.fail(inParentsTerms(e, members)); // the others may be waiting for this rank
    }
  }

  private @Nullable Communicator join(Membership child) {
    int rank = child.parents().indexOf(peers.rank());
    if (rank < 0) {
      parent.barrier();
      standBy();
      return null;
    }
    Layout layout = peers.layout().select(child.parents());
    try (Room.Seat seat = Room.enter(child, rank)) {
      parent.barrier();
      if (layout.machines() == 1 && seat.areAllHere()) {
        standBy();
        return seat.communicatorIfAllAreHere();
      }
      return Assembly.of(
          child,
          Meeting.reconvene(
              child.apply(rank, health::checkAll),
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
    return peers.network() == null ? List.of() : ByteArrays.allGather(parent, peers.size(), card);
  }

  private static List<byte[]> ofMembers(List<byte[]> cards, Membership child) {
    return cards.isEmpty() ? cards : child.parents().stream().map(cards::get).toList();
  }

  private void barrier() {
    if (peers.network() != null) {
      parent.barrier();
    }
  }

  private JcclException inParentsTerms(JcclException failure, List<Integer> members) {
    JcclException known = health.peerFailure(Long.MAX_VALUE);
    if (known == null && health.failure() == null && failure instanceof RankFailedException child) {
      List<Integer> ranks = child.ranks().stream().map(members::get).toList();
      return new RankFailedException(
          ranks,
          "ranks "
              + ranks
              + " failed during split; in the new communicator, "
              + child.getMessage());
    }
    return known != null ? known : failure;
  }
}
