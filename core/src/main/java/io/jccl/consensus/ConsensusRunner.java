package io.jccl.consensus;

import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.call.TimeoutMessages;
import io.jccl.health.FailureDetector;
import io.jccl.os.Errors;
import io.jccl.peers.LocalPeers.PeerState;
import io.jccl.peers.PeerLivenessState;
import io.jccl.peers.Peers;
import io.jccl.peers.RemotePeers;
import io.jccl.peers.state.ConsensusState;
import io.jccl.peers.state.ConsensusState.ConsensusStage;
import io.jccl.peers.state.MembershipProposal;
import io.jccl.wait.MonotonicClock;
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
  public interface ConsensusSubject {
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
  private static final int MAX_NEXT_LEADERS = 64;

  private record Observation(ConsensusState state, long sinceNanos) {}

  private final Peers peers;
  private final @Nullable RemotePeers remotePeers;
  private final FailureDetector failureDetector;
  private final long peerTimeoutNanos;
  private final Map<Integer, Observation> observations = new HashMap<>();

  /** The peers that have missed their deadline, and have published no new state since. */
  private final Set<Integer> overdue = new HashSet<>();

  private ConsensusState own = ConsensusState.INITIAL;
  private long ownSinceNanos;
  private @Nullable JcclException withdrawalCause;

  public ConsensusRunner(Peers peers, FailureDetector failureDetector) {
    this.peers = peers;
    this.failureDetector = failureDetector;
    peerTimeoutNanos = failureDetector.timeout().toNanos() + GRACE_NANOS;
    remotePeers = peers.remotePeers();
    if (remotePeers != null) {
      remotePeers.setBeforeGoodbye(
          () -> reportEndedLocalPeers(peerState -> peerState == PeerState.DEAD));
    }
  }

  /**
   * Takes part in one consensus round. If this throws, the rank takes part in no later round.
   *
   * @param checkCancelled throws if the rank's caller has cancelled the operation
   * @return the id of the proposal that was chosen
   */
  public long decide(ConsensusSubject subject, Runnable checkCancelled) {
    if (withdrawalCause != null) {
      throw FailureDetector.copyOf(withdrawalCause);
    }
    int epoch = own.epoch();
    try {
      new ConsensusRound(subject, checkCancelled).run();
    } catch (JcclException e) {
      throw withdraw(e);
    } catch (RuntimeException | Error e) {
      withdraw(Errors.internal("the consensus on a new communicator failed with " + e, e));
      throw e;
    }
    if (own.epoch() != epoch + 1) {
      throw withdrawAsExcluded();
    }
    return own.decision();
  }

  /**
   * Withdraws because the other ranks have chosen a successor without this rank. Returns the
   * exception to throw.
   */
  public JcclException withdrawAsExcluded() {
    return withdraw(
        Errors.remote("rank " + peers.rank() + " came too late: the others went on without it"));
  }

  /** Tells the ranks that have joined this communicator that it has been discarded. */
  public void discard() {
    publish(ConsensusState.idle(Integer.MAX_VALUE, 0));
  }

  /**
   * Withdraws this rank from all further consensus rounds, and fails it. Returns the exception to
   * throw.
   */
  public JcclException withdraw(JcclException cause) {
    withdrawalCause = cause;
    publish(own.withStage(ConsensusStage.WITHDRAWN));
    failureDetector.fail(cause);
    return cause;
  }

  private void publish(ConsensusState state) {
    own = state;
    ownSinceNanos = MonotonicClock.nanoTime();
    peers.publish(state);
  }

  /**
   * Tells remote ranks which local peers have died or closed, together with their last consensus
   * states. Only a rank on the same machine can prove that.
   */
  private void reportEndedLocalPeers(Predicate<PeerState> shouldReport) {
    if (remotePeers != null) {
      for (int peer : localPeers()) {
        if (shouldReport.test(peers.peerState(peer))) {
          remotePeers.publishGone(peer, peers.consensusState(peer));
        }
      }
    }
  }

  private List<Integer> localPeers() {
    return peers.layout().ranksOnMachineOf(peers.rank());
  }

  private final class ConsensusRound implements ConsensusRules.ConsensusView {
    private final ConsensusSubject subject;
    private final Runnable checkCancelled;
    private final long start = MonotonicClock.nanoTime();
    private final ConsensusRules rules = new ConsensusRules(peers.rank(), peers.size(), this);
    private final List<Integer> blamedRanks =
        failureDetector.failure() instanceof JcclTimeoutException timeout
            ? timeout.ranks()
            : List.of();

    ConsensusRound(ConsensusSubject subject, Runnable checkCancelled) {
      this.subject = subject;
      this.checkCancelled = checkCancelled;
    }

    void run() {
      long minoritySinceNanos = start;
      for (publish(own.withStage(ConsensusStage.PRESENT)); own.stage() != ConsensusStage.IDLE; ) {
        checkOwnRank();
        reportEndedLocalPeers(peerState -> peerState != PeerState.ALIVE);
        ConsensusState next = rules.next(own);
        if (next.stage() != ConsensusStage.WITHDRAWN) {
          minoritySinceNanos = MonotonicClock.nanoTime();
        } else if (MonotonicClock.nanoTime() - minoritySinceNanos > MINORITY_NANOS) {
          throw noMajority();
        }
        if (next.equals(own) || next.stage() == ConsensusStage.WITHDRAWN) {
          pause();
        } else {
          publish(next);
        }
      }
    }

    private void checkOwnRank() {
      checkCancelled.run();
      JcclException fault = remotePeers == null ? null : remotePeers.lastingFault();
      if (fault != null) {
        throw FailureDetector.copyOf(fault);
      }
    }

    private void pause() {
      long waited = MonotonicClock.nanoTime() - ownSinceNanos;
      if (waited > CONTACT_NANOS / 2) {
        IntStream.range(own.leader(), peers.rank())
            .limit(MAX_NEXT_LEADERS)
            .forEach(this::contactEarly);
        // A rank that arrives late may follow a leader that has not heard of the decision either,
        // so it looks at other ranks too.
        ConsensusState latest = latestKnownState();
        if (latest.epoch() > own.epoch()) {
          publish(ConsensusState.idle(latest.epoch(), latest.decision()));
          return;
        }
      }
      Polling.pause(ownSinceNanos);
    }

    private void contactEarly(int nextLeader) {
      liveness(nextLeader);
      stateOf(nextLeader);
    }

    /** Returns the state with the highest epoch, among those that are known without a request. */
    private ConsensusState latestKnownState() {
      int remote = remotePeers == null ? -1 : remotePeers.latestEpochPeer();
      return Stream.concat(localPeers().stream(), Stream.of(remote))
          .filter(peer -> peer >= 0 && peer != peers.rank())
          .map(this::stateOf)
          .max(Comparator.comparingInt(ConsensusState::epoch))
          .orElse(own);
    }

    @Override
    public PeerLivenessState liveness(int peer) {
      if (subject.excludes(peer)) {
        return PeerLivenessState.GONE;
      }
      if (remotePeers == null || peers.isLocalPeer(peer)) {
        return peers.peerState(peer) == PeerState.ALIVE
            ? PeerLivenessState.REACHABLE
            : PeerLivenessState.GONE;
      }
      PeerLivenessState liveness = remotePeers.reachability().liveness(peer);
      if (liveness == PeerLivenessState.REACHABLE
          && MonotonicClock.nanoTime() - ownSinceNanos > GRACE_NANOS) {
        // The existing connection may lead to a machine that has gone silent.
        remotePeers.reachability().monitor(peer);
      }
      return liveness;
    }

    @Override
    public ConsensusState stateOf(int peer) {
      ConsensusState state =
          subject.excludes(peer) ? ConsensusState.INITIAL : peers.consensusState(peer);
      Observation last = observations.get(peer);
      if (last == null || !last.state.equals(state)) {
        observations.put(peer, new Observation(state, MonotonicClock.nanoTime()));
        overdue.remove(peer);
      }
      return state;
    }

    @Override
    public boolean isOverdue(int peer) {
      Observation last = observations.get(peer);
      if (last != null && hasMissedDeadline(peer, last, MonotonicClock.nanoTime())) {
        overdue.add(peer);
      }
      return overdue.contains(peer);
    }

    private boolean hasMissedDeadline(int peer, Observation last, long now) {
      if (last.state.stage() == ConsensusStage.IDLE) {
        long allowance = blamedRanks.contains(peer) ? GRACE_NANOS : peerTimeoutNanos;
        return now - start > allowance && now - last.sinceNanos > CONTACT_NANOS;
      }
      // A leader that has arrived may itself be waiting for another rank, so it gets twice the
      // time.
      long waited = Math.min(now - last.sinceNanos, now - ownSinceNanos);
      return (peer == own.leader() ? waited / 2 : waited) > peerTimeoutNanos;
    }

    @Override
    public MembershipProposal draft(BitSet present) {
      return subject.draft(present);
    }

    @Override
    public boolean prepare(MembershipProposal proposal) {
      return subject.prepare(
          proposal,
          () -> {
            checkOwnRank();
            reportEndedLocalPeers(peerState -> peerState != PeerState.ALIVE);
            if (rules.isDoomed(own)) {
              throw Errors.remote("another rank failed while the new communicator was being made");
            }
          });
    }

    private JcclException noMajority() {
      List<Integer> missing =
          IntStream.range(0, peers.size())
              .filter(peer -> peer != peers.rank() && liveness(peer) != PeerLivenessState.GONE)
              .filter(
                  peer ->
                      liveness(peer) != PeerLivenessState.REACHABLE
                          || !stateOf(peer).hasSameRoundAndLeader(own))
              .boxed()
              .toList();
      return new JcclTimeoutException(
          missing,
          ("rank %d cannot go on without %s, which may be alive or in a new communicator; a new"
                  + " communicator needs a majority of the ranks that are not known to be dead")
              .formatted(peers.rank(), TimeoutMessages.formatRanks(missing)));
    }
  }
}
