package io.jccl.communicator;

import io.jccl.Communicator;
import io.jccl.JcclException;
import io.jccl.bootstrap.Bootstrap;
import io.jccl.bootstrap.UniqueIdCodec;
import io.jccl.consensus.ConsensusRunner;
import io.jccl.net.BootstrapHandle;
import io.jccl.net.BootstrapHandle.ServerHost;
import io.jccl.net.ListenAddress;
import io.jccl.net.Secret;
import io.jccl.os.Errors;
import io.jccl.peers.Peers;
import io.jccl.peers.state.MembershipProposal;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Runs one rank's side of {@link Communicator#shrink}. The ranks that a leader proposes go through
 * an ordinary init, and start over if one of them fails during it.
 */
final class Shrink implements ConsensusRunner.ConsensusSubject, AutoCloseable {
  /** The number of attempts that may fail, in addition to one for each rank that could die. */
  private static final int SPARE_ATTEMPTS = 2;

  private final RankInitParams parentParams;
  private final Peers peers;
  private final long completedCollectives;
  private final BitSet excluded;
  private final Map<Long, CommunicatorImpl> prepared = new HashMap<>();
  private final List<Secret> servedSecrets = new ArrayList<>();
  private @Nullable JcclException lastFailure;
  private int ownFailures;

  Shrink(RankInitParams parentParams, Peers peers, long completedCollectives, BitSet excluded) {
    this.parentParams = parentParams;
    this.peers = peers;
    this.completedCollectives = completedCollectives;
    this.excluded = excluded;
  }

  CommunicatorImpl run(ConsensusRunner consensus, Runnable checkCancelled) {
    for (int attempt = 0; attempt < peers.size() + SPARE_ATTEMPTS; attempt++) {
      long proposalId = consensus.decide(this, checkCancelled);
      if (proposalId != MembershipProposal.NOTHING.id()) {
        CommunicatorImpl chosen = prepared.remove(proposalId);
        if (chosen == null) {
          throw consensus.withdrawAsExcluded();
        }
        return chosen;
      }
    }
    throw consensus.withdraw(
        lastFailure != null
            ? lastFailure
            : Errors.remote("the survivors could not make a communicator"));
  }

  @Override
  public boolean excludes(int peer) {
    return excluded.get(peer);
  }

  @Override
  public MembershipProposal draft(BitSet present) {
    checkGrowWasCommitted(present);
    long proposalId = MembershipProposal.randomId();
    ListenAddress serverAddress = null;
    if (Bootstrap.needsServer(peers)) {
      servedSecrets.add(secret(proposalId));
      serverAddress =
          UniqueIdCodec.serve(
              servedSecrets.getLast(), parentParams.reachableAddress(), parentParams.settings());
    }
    return new MembershipProposal(proposalId, false, present, serverAddress);
  }

  /**
   * Throws if only joining ranks are left, and it is unknown whether they were admitted. A joining
   * rank's init can succeed even though the existing ranks then decide against growing and continue
   * in their old communicator. Only a completed collective, or an existing rank that takes part in
   * this shrink, rules that out.
   */
  private void checkGrowWasCommitted(BitSet present) {
    boolean isGrown = peers.parentProgress(0) >= 0;
    if (isGrown
        && completedCollectives == 0
        && present.stream().allMatch(rank -> peers.parentProgress(rank) < 0)) {
      throw Errors.remote(
          "only joining ranks are left, and the others may have continued without admitting them");
    }
  }

  @Override
  public boolean prepare(MembershipProposal proposal, Runnable check) {
    if (proposal.grows()) {
      return false;
    }
    List<Integer> members = proposal.members().stream().boxed().toList();
    RankInitParams child =
        parentParams.successor(handle(proposal), members.size(), members, completedCollectives);
    try {
      prepared.put(
          proposal.id(),
          (CommunicatorImpl) CommunicatorFactory.join(child, members.indexOf(peers.rank()), check));
      return true;
    } catch (JcclException e) {
      // A rank that lacks a resource, such as file descriptors, would make every attempt fail for
      // all ranks, so it gives up.
      if (!Errors.isRemote(e) && ++ownFailures == SPARE_ATTEMPTS) {
        throw e;
      }
      lastFailure = e;
      return false;
    }
  }

  private BootstrapHandle handle(MembershipProposal proposal) {
    Secret secret = secret(proposal.id());
    ListenAddress serverAddress = proposal.serverAddress();
    if (serverAddress != null) {
      return BootstrapHandle.ofCreator(secret, serverAddress.routes());
    }
    ServerHost serverHost =
        parentParams.handle().serverHost() == ServerHost.NONE_NO_SECRET
            ? ServerHost.NONE_NO_SECRET
            : ServerHost.NONE_ALL_LOCAL;
    return new BootstrapHandle(secret, secret.name("label"), List.of(), serverHost);
  }

  private Secret secret(long proposalId) {
    return parentParams.secret().derive("shrink " + proposalId);
  }

  /**
   * Releases the bootstrap sessions, and the communicators that were prepared for proposals that
   * were not chosen.
   */
  @Override
  public void close() {
    servedSecrets.forEach(UniqueIdCodec::revoke);
    prepared.values().forEach(CommunicatorImpl::close);
  }
}
