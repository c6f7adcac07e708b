package io.jccl.consensus;

import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.call.TimeoutMessages;
import io.jccl.health.FailureDetector;
import io.jccl.os.Errors;
import io.jccl.peers.LocalPeers.PeerState;
import io.jccl.peers.PeerLiveness;
import io.jccl.peers.Peers;
import io.jccl.peers.RemotePeers;
import io.jccl.peers.state.ConsensusState;
import io.jccl.peers.state.ConsensusState.ConsensusStage;
import io.jccl.peers.state.MembershipProposal;
import io.jccl.wait.Polling;
import java.util.BitSet;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Runs the {@link ConsensusRules} for one rank, to agree on its communicator's successor. It
 * publishes the rank's consensus states and tracks the deadlines of the peers. It works whether or
 * not the communicator has failed.
 */
public final class ConsensusRunner {
  /** The subject of a consensus, such as a shrink or a grow. */
  public interface Matter {
    /** Proposes a successor communicator, given the ranks that are taking part. */
    MembershipProposal draft(BitSet present);

    /**
     * Creates this rank's part of the proposed communicator, and returns whether that succeeded.
     *
     * @param check throws once there is no point in continuing
     */
    boolean prepare(MembershipProposal proposal, Runnable check);

    /**
     * Returns whether all participants know that a rank does not take part, so that it counts as
     * gone.
     */
    default boolean excludes(int peer) {
      return false;
    }
  }

  /**
   * The time that a rank gets in addition to the time-out. A rank that a time-out has already named
   * gets only this time.
   */
  private static final long GRACE_NANOS = 1_000_000_000;

  /**
   * How long a leader without a majority waits for proof of deaths, or for the network to recover.
   */
  private static final long MINORITY_NANOS = 3_000_000_000L;

  /** How long a rank on another machine has to answer the first request. */
  private static final long CONTACT_NANOS = 500_000_000;

  /**
   * The number of potential leaders that a waiting follower contacts in advance, so that their
   * deadlines run concurrently.
   */
  private static final int NEXT_LEADERS = 64;

  private record Sighting(ConsensusState ballot, long since) {}

  private final Peers peers;
  private final @Nullable RemotePeers remotePeers;
  private final FailureDetector health;
  private final long patienceNanos;
  private final Map<Integer, Sighting> sightings = new HashMap<>();

  /** The peers that have missed their deadline, and have published no new state since. */
  private final Set<Integer> overdue = new HashSet<>();

  private ConsensusState own = ConsensusState.INITIAL;
  private long ownSince;
  private @Nullable JcclException resignation;

  public ConsensusRunner(Peers peers, FailureDetector health) {
    this.peers = peers;
    this.health = health;
    patienceNanos = health.timeout().toNanos() + GRACE_NANOS;
    remotePeers = peers.remotePeers();
    if (remotePeers != null) {
      remotePeers.beforeGoodbye(() -> vouchForLocalPeers(presence -> presence == PeerState.DEAD));
    }
  }

  /**
   * Takes part in one consensus instance. If this throws, the rank takes part in no later instance.
   *
   * @param checkCaller throws if the rank's caller has cancelled the operation
   * @return the name of the proposal that was chosen
   */
  public long decide(Matter matter, Runnable checkCaller) {
    if (resignation != null) {
      throw FailureDetector.again(resignation);
    }
    int epoch = own.epoch();
    try {
      new Sitting(matter, checkCaller).run();
    } catch (JcclException e) {
      throw resign(e);
    } catch (RuntimeException | Error e) {
      resign(Errors.internal("the consensus on a new communicator failed with " + e, e));
      throw e;
    }
    if (own.epoch() != epoch + 1) {
      throw leftOut();
    }
    return own.decision();
  }

  /**
   * Withdraws because the other ranks have chosen a successor without this rank. Returns the
   * exception to throw.
   */
  public JcclException leftOut() {
    return resign(
        Errors.remote("rank " + peers.rank() + " came too late: the others went on without it"));
  }

  /** Tells the ranks that have joined this communicator that it has been discarded. */
  public void dissolve() {
    show(ConsensusState.idle(Integer.MAX_VALUE, 0));
  }

  /**
   * Withdraws this rank from all further consensus instances, and fails it. Returns the exception
   * to throw.
   */
  public JcclException resign(JcclException why) {
    resignation = why;
    show(own.withStage(ConsensusStage.WITHDRAWN));
    health.fail(why);
    return why;
  }

  private void show(ConsensusState ballot) {
    own = ballot;
    ownSince = System.nanoTime();
    peers.publish(ballot);
  }

  /**
   * Tells remote ranks which local peers have died or closed, together with their last consensus
   * states. Only a rank on the same machine can prove that.
   */
  private void vouchForLocalPeers(Predicate<PeerState> isNews) {
    if (remotePeers != null) {
      for (int peer : localPeers()) {
        if (isNews.test(peers.peerState(peer))) {
          remotePeers.publishGone(peer, peers.consensusState(peer));
        }
      }
    }
  }

  private List<Integer> localPeers() {
    return peers.layout().ranksOnMachineOf(peers.rank());
  }

  private final class Sitting implements ConsensusRules.View {
    private final Matter matter;
    private final Runnable checkCaller;
    private final long start = System.nanoTime();
    private final ConsensusRules rules = new ConsensusRules(peers.rank(), peers.size(), this);
    private final List<Integer> named =
        health.failure() instanceof JcclTimeoutException timeout ? timeout.ranks() : List.of();

    Sitting(Matter matter, Runnable checkCaller) {
      this.matter = matter;
      this.checkCaller = checkCaller;
    }

    void run() {
      long minoritySince = start;
      for (show(own.withStage(ConsensusStage.PRESENT)); own.stage() != ConsensusStage.IDLE; ) {
        checkOwnRank();
        vouchForLocalPeers(presence -> presence != PeerState.ALIVE);
        ConsensusState next = rules.next(own);
        if (next.stage() != ConsensusStage.WITHDRAWN) {
          minoritySince = System.nanoTime();
        } else if (System.nanoTime() - minoritySince > MINORITY_NANOS) {
          throw noMajority();
        }
        if (next.equals(own) || next.stage() == ConsensusStage.WITHDRAWN) {
          pause();
        } else {
          show(next);
        }
      }
    }

    private void checkOwnRank() {
      checkCaller.run();
      JcclException fault = remotePeers == null ? null : remotePeers.lastingFault();
      if (fault != null) {
        throw FailureDetector.again(fault);
      }
    }

    private void pause() {
      long waited = System.nanoTime() - ownSince;
      if (waited > CONTACT_NANOS / 2) {
        IntStream.range(own.leader(), peers.rank()).limit(NEXT_LEADERS).forEach(this::callAhead);
        // A rank that arrives late may follow a leader that has not heard of the decision either,
        // so it looks at other ranks too.
        ConsensusState furthest = furthestBallot();
        if (furthest.epoch() > own.epoch()) {
          show(ConsensusState.idle(furthest.epoch(), furthest.decision()));
          return;
        }
      }
      Polling.pause(ownSince);
    }

    private void callAhead(int nextLeader) {
      liveness(nextLeader);
      ballot(nextLeader);
    }

    /** Returns the state with the highest epoch, among those that are known without a request. */
    private ConsensusState furthestBallot() {
      int remote = remotePeers == null ? -1 : remotePeers.latestEpochPeer();
      return Stream.concat(localPeers().stream(), Stream.of(remote))
          .filter(peer -> peer >= 0 && peer != peers.rank())
          .map(this::ballot)
          .max(Comparator.comparingInt(ConsensusState::epoch))
          .orElse(own);
    }

    @Override
    public PeerLiveness liveness(int peer) {
      if (matter.excludes(peer)) {
        return PeerLiveness.GONE;
      }
      if (remotePeers == null || peers.isLocalPeer(peer)) {
        return peers.peerState(peer) == PeerState.ALIVE
            ? PeerLiveness.REACHABLE
            : PeerLiveness.GONE;
      }
      PeerLiveness liveness = remotePeers.reachability().liveness(peer);
      if (liveness == PeerLiveness.REACHABLE && System.nanoTime() - ownSince > GRACE_NANOS) {
        // The existing connection may lead to a machine that has gone silent.
        remotePeers.reachability().monitor(peer);
      }
      return liveness;
    }

    @Override
    public ConsensusState ballot(int peer) {
      ConsensusState ballot =
          matter.excludes(peer) ? ConsensusState.INITIAL : peers.consensusState(peer);
      Sighting last = sightings.get(peer);
      if (last == null || !last.ballot.equals(ballot)) {
        sightings.put(peer, new Sighting(ballot, System.nanoTime()));
        overdue.remove(peer);
      }
      return ballot;
    }

    @Override
    public boolean isOverdue(int peer) {
      Sighting last = sightings.get(peer);
      if (last != null && hasHadItsTime(peer, last, System.nanoTime())) {
        overdue.add(peer);
      }
      return overdue.contains(peer);
    }

    private boolean hasHadItsTime(int peer, Sighting last, long now) {
      if (last.ballot.stage() == ConsensusStage.IDLE) {
        long allowance = named.contains(peer) ? GRACE_NANOS : patienceNanos;
        return now - start > allowance && now - last.since > CONTACT_NANOS;
      }
      // A leader that has arrived may itself be waiting for another rank, so it gets twice the
      // time.
      long waited = Math.min(now - last.since, now - ownSince);
      return (peer == own.leader() ? waited / 2 : waited) > patienceNanos;
    }

    @Override
    public MembershipProposal draft(BitSet present) {
      return matter.draft(present);
    }

    @Override
    public boolean prepare(MembershipProposal proposal) {
      return matter.prepare(
          proposal,
          () -> {
            checkOwnRank();
            vouchForLocalPeers(presence -> presence != PeerState.ALIVE);
            if (rules.isInVain(own)) {
              throw Errors.remote("another rank failed while the new communicator was being made");
            }
          });
    }

    private JcclException noMajority() {
      List<Integer> away =
          IntStream.range(0, peers.size())
              .filter(peer -> peer != peers.rank() && liveness(peer) != PeerLiveness.GONE)
              .filter(
                  peer ->
                      liveness(peer) != PeerLiveness.REACHABLE
                          || !ballot(peer).hasSameRoundAndLeader(own))
              .boxed()
              .toList();
      return new JcclTimeoutException(
          away,
          ("rank %d cannot go on without %s, which may be alive or in a new communicator; a new"
               + " communicator needs a majority of the ranks that are not known to be dead")
              .formatted(peers.rank(), TimeoutMessages.names(away)));
    }
  }
}
