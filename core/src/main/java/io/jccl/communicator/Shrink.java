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

  private final RankInitParams parent;
  private final Peers peers;
  private final long progress;
  private final BitSet excluded;
  private final Map<Long, CommunicatorImpl> prepared = new HashMap<>();
  private final List<Secret> servedSecrets = new ArrayList<>();
  private @Nullable JcclException lastFailure;
  private int ownFailures;

  Shrink(RankInitParams parent, Peers peers, long progress, BitSet excluded) {
    this.parent = parent;
    this.peers = peers;
    this.progress = progress;
    this.excluded = excluded;
  }

  CommunicatorImpl run(ConsensusRunner consensus, Runnable checkCancelled) {
    for (int attempt = 0; attempt < peers.size() + SPARE_ATTEMPTS; attempt++) {
      long name = consensus.decide(this, checkCancelled);
      if (name != MembershipProposal.NOTHING.id()) {
        CommunicatorImpl chosen = prepared.remove(name);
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
    long name = MembershipProposal.randomId();
    ListenAddress root = null;
    if (Bootstrap.needsServer(peers)) {
      servedSecrets.add(secret(name));
      root =
          UniqueIdCodec.serve(
              servedSecrets.getLast(), parent.reachableAddress(), parent.settings());
    }
    return new MembershipProposal(name, false, present, root);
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
        && progress == 0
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
    RankInitParams child = parent.successor(handle(proposal), members.size(), members, progress);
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
    ListenAddress root = proposal.root();
    if (root != null) {
      return BootstrapHandle.ofCreator(secret, root.routes());
    }
    ServerHost host =
        parent.handle().serverHost() == ServerHost.NONE_NO_SECRET
            ? ServerHost.NONE_NO_SECRET
            : ServerHost.NONE_ALL_LOCAL;
    return new BootstrapHandle(secret, secret.name("label"), List.of(), host);
  }

  private Secret secret(long name) {
    return parent.secret().derive("shrink " + name);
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
