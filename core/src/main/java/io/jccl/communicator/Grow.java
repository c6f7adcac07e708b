package io.jccl.communicator;

import io.jccl.Communicator;
import io.jccl.JcclException;
import io.jccl.consensus.ConsensusRunner;
import io.jccl.health.FailureDetector;
import io.jccl.os.Errors;
import io.jccl.peers.Peers;
import io.jccl.peers.state.MembershipProposal;
import java.util.BitSet;
import org.jspecify.annotations.Nullable;

/**
 * Runs an existing rank's side of {@link Communicator#grow}: an ordinary init, followed by a
 * consensus in the parent on whether to use the result. Without the consensus, an init could
 * succeed on some ranks and fail on others, and they would then look for survivors in different
 * communicators.
 */
final class Grow implements ConsensusRunner.Matter {
  private final Peers peers;
  private final FailureDetector health;
  private @Nullable CommunicatorImpl grown;
  private long supported = MembershipProposal.NOTHING.id();

  Grow(Peers peers, FailureDetector health) {
    this.peers = peers;
    this.health = health;
  }

  /**
   * Returns the grown communicator. {@code checkJoiningRanks} throws if a joining rank is known to
   * have gone.
   */
  CommunicatorImpl run(
      RankInitParams child,
      ConsensusRunner consensus,
      Runnable checkCaller,
      Runnable checkNewcomers) {
    Runnable checkRanks =
        () -> {
          health.checkAll();
          checkNewcomers.run();
        };
    JcclException setback = null;
    try {
      grown = (CommunicatorImpl) CommunicatorFactory.join(child, peers.rank(), checkRanks);
    } catch (JcclException e) {
      // If this throws, skipping the consensus is safe: the others cannot decide to grow without
      // this rank's support.
      health.checkAll();
      setback = e;
    }
    try {
      long name = consensus.decide(this, checkCaller);
      if (name != MembershipProposal.NOTHING.id() && name != supported) {
        throw consensus.leftOut();
      }
      if (grown != null && name != MembershipProposal.NOTHING.id()) {
        CommunicatorImpl result = grown;
        grown = null;
        return result;
      }
      if (grown != null) {
        grown.reconfiguration().dissolve();
      }
    } finally {
      if (grown != null) {
        grown.close();
      }
    }
    health.checkAll();
    throw setback != null ? setback : Errors.remote("another member failed to grow");
  }

  @Override
  public MembershipProposal draft(BitSet present) {
    BitSet all = new BitSet();
    all.set(0, peers.size());
    return new MembershipProposal(MembershipProposal.randomId(), true, all, null);
  }

  @Override
  public boolean prepare(MembershipProposal proposal, Runnable check) {
    if (!proposal.grows() || grown == null) {
      return false;
    }
    supported = proposal.id();
    return true;
  }
}
