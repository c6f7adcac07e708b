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
final class Grow implements ConsensusRunner.ConsensusSubject {
  private final Peers peers;
  private final FailureDetector failureDetector;
  private @Nullable CommunicatorImpl grown;
  private long preparedProposalId = MembershipProposal.NOTHING.id();

  Grow(Peers peers, FailureDetector failureDetector) {
    this.peers = peers;
    this.failureDetector = failureDetector;
  }

  /**
   * Returns the grown communicator. {@code checkJoiningRanks} throws if a joining rank is known to
   * have gone.
   */
  CommunicatorImpl run(
      RankInitParams child,
      ConsensusRunner consensus,
      Runnable checkCancelled,
      Runnable checkJoiningRanks) {
    Runnable checkRanks =
        () -> {
          failureDetector.checkAll();
          checkJoiningRanks.run();
        };
    JcclException initFailure = null;
    try {
      grown = (CommunicatorImpl) CommunicatorFactory.join(child, peers.rank(), checkRanks);
    } catch (JcclException e) {
      // If this throws, skipping the consensus is safe: the others cannot decide to grow without
      // this rank's support.
      failureDetector.checkAll();
      initFailure = e;
    }
    try {
      long proposalId = consensus.decide(this, checkCancelled);
      if (proposalId != MembershipProposal.NOTHING.id() && proposalId != preparedProposalId) {
        throw consensus.withdrawAsExcluded();
      }
      if (grown != null && proposalId != MembershipProposal.NOTHING.id()) {
        CommunicatorImpl result = grown;
        grown = null;
        return result;
      }
      if (grown != null) {
        grown.reconfiguration().discard();
      }
    } finally {
      if (grown != null) {
        grown.close();
      }
    }
    failureDetector.checkAll();
    throw initFailure != null ? initFailure : Errors.remote("another member failed to grow");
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
    preparedProposalId = proposal.id();
    return true;
  }
}
