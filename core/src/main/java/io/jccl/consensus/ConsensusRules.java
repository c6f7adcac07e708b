package io.jccl.consensus;

import io.jccl.peers.PeerLivenessState;
import io.jccl.peers.state.ConsensusState;
import io.jccl.peers.state.ConsensusState.ConsensusStage;
import io.jccl.peers.state.MembershipProposal;
import java.util.BitSet;

/**
 * The state transitions by which ranks decide on one {@link MembershipProposal}, or on none, while
 * any of them may die or stop. The rules keep no state and never wait, so that a test can try every
 * order of events.
 *
 * <p>The protocol is Paxos. The lowest remaining rank is the leader, and its rank is the ballot
 * number. The leader gathers followers, and adopts the latest proposal that any rank has accepted.
 * If there is none, it proposes a successor communicator, and asks the ranks to accept that only if
 * all of its members have prepared it. So a member that learns of a decision already holds the new
 * communicator. The leader decides only when all of its followers have accepted, because a rank
 * that has decided may close at once, and the others must then reach the same decision without it.
 *
 * <p>Only a majority can proceed without ranks that are overdue, unreachable or dead. A rank is
 * removed from the quorum only if its last consensus state is known, since it may have joined a
 * successor before it ended. Half of the ranks are enough if all others are dead, because those
 * were too few to have decided.
 */
record ConsensusRules(int rank, int size, ConsensusView view) {
  /** The observations and actions that are available to a rank. */
  interface ConsensusView {
    PeerLivenessState liveness(int peer);

    /**
     * Returns a consensus state that the peer has published. It is the peer's last one if the peer
     * is known to be gone, and otherwise may be stale.
     */
    ConsensusState stateOf(int peer);

    /** Returns whether a peer has used up its time to act. */
    boolean isOverdue(int peer);

    /** Proposes a successor communicator that consists of these ranks. */
    MembershipProposal draft(BitSet present);

    /** Creates this rank's part of the proposed communicator. Returns whether that succeeded. */
    boolean prepare(MembershipProposal proposal);
  }

  /**
   * Returns the rank's next consensus state. The state is unchanged while the rank has to wait, and
   * idle once it has decided.
   */
  ConsensusState next(ConsensusState own) {
    if (own.leader() != rank) {
      return follow(own);
    }
    if (own.stage() == ConsensusStage.PROPOSING) {
      return view.prepare(own.proposal())
          ? own.withStage(ConsensusStage.READY)
          : own.accepting(MembershipProposal.NOTHING);
    }
    return lead(own);
  }

  /** Returns whether the proposal that this rank is preparing can no longer be chosen. */
  boolean isDoomed(ConsensusState own) {
    if (own.leader() == rank) {
      return own.proposal().members().stream()
          .anyMatch(peer -> peer != rank && blocksProposal(peer, own));
    }
    ConsensusState leaderState = view.stateOf(own.leader());
    return view.liveness(own.leader()) != PeerLivenessState.REACHABLE
        || !leaderState.hasSameRoundAndLeader(own)
        || !leaderState.requestsPrepare();
  }

  private boolean blocksProposal(int member, ConsensusState own) {
    ConsensusState other = view.stateOf(member);
    return view.liveness(member) != PeerLivenessState.REACHABLE
        || other.stage() == ConsensusStage.WITHDRAWN
        || hasMovedOn(other, own)
        || (other.hasSameRoundAndLeader(own) && other.stage() == ConsensusStage.PREPARE_FAILED);
  }

  private static boolean hasMovedOn(ConsensusState other, ConsensusState own) {
    return other.epoch() > own.epoch()
        || (other.epoch() == own.epoch() && other.leader() > own.leader());
  }

  private ConsensusState follow(ConsensusState own) {
    // Liveness is read before the state, because a leader publishes its decision before it closes.
    boolean lost = view.liveness(own.leader()) != PeerLivenessState.REACHABLE;
    ConsensusState leaderState = view.stateOf(own.leader());
    if (leaderState.epoch() > own.epoch()) {
      return ConsensusState.idle(leaderState.epoch(), leaderState.decision());
    }
    if (lost || leaderState.stage() == ConsensusStage.WITHDRAWN || view.isOverdue(own.leader())) {
      return own.followingNextLeader();
    }
    if (leaderState.hasSameRoundAndLeader(own) && leaderState.stage() == ConsensusStage.ACCEPTED) {
      return own.accepting(leaderState.proposal());
    }
    boolean invited =
        leaderState.hasSameRoundAndLeader(own)
            && leaderState.requestsPrepare()
            && leaderState.proposal().members().get(rank);
    if (invited && own.stage() == ConsensusStage.PRESENT) {
      return own.withStage(
          view.prepare(leaderState.proposal())
              ? ConsensusStage.READY
              : ConsensusStage.PREPARE_FAILED);
    }
    return own;
  }

  private ConsensusState lead(ConsensusState own) {
    VoteTally tally = tally(own);
    if (tally.latest.epoch() > own.epoch()) {
      return ConsensusState.idle(tally.latest.epoch(), tally.latest.decision());
    }
    if (own.stage() == ConsensusStage.READY) {
      BitSet unready = (BitSet) own.proposal().members().clone();
      unready.andNot(tally.caughtUp);
      boolean doomed = isDoomed(own) || !unready.stream().allMatch(tally.awaited::get);
      if (doomed || unready.isEmpty()) {
        return own.accepting(doomed ? MembershipProposal.NOTHING : own.proposal());
      }
      return own;
    }
    if (!tally.awaited.isEmpty()) {
      return own;
    }
    if (!tally.isQuorum()) {
      return own.withStage(ConsensusStage.WITHDRAWN);
    }
    if (own.stage() == ConsensusStage.ACCEPTED) {
      return ConsensusState.idle(own.epoch() + 1, own.proposal().id());
    }
    return tally.latest.acceptedFrom() >= 0
        ? own.accepting(tally.latest.proposal())
        : own.proposing(view.draft(tally.caughtUp));
  }

  /** The result of one pass by the leader over the states of all ranks. */
  private static final class VoteTally {
    /** The leader, and the followers that have reached its stage. */
    final BitSet caughtUp = new BitSet();

    /** The ranks that may still reach the leader's stage in time. */
    final BitSet awaited = new BitSet();

    /** The number of ranks that count towards the quorum. */
    int voters = 1;

    /** The number of voters that are dead. */
    int dead;

    /**
     * A state of a later epoch if there is one, or else the state that accepted from the latest
     * leader.
     */
    ConsensusState latest;

    VoteTally(ConsensusState own) {
      latest = own;
      caughtUp.set(own.leader());
    }

    boolean isQuorum() {
      int present = caughtUp.cardinality();
      return 2 * present > voters || (2 * present == voters && present == dead);
    }
  }

  private VoteTally tally(ConsensusState own) {
    VoteTally tally = new VoteTally(own);
    for (int peer = 0; peer < size && tally.latest.epoch() == own.epoch(); peer++) {
      if (peer == rank) {
        continue;
      }
      PeerLivenessState liveness = view.liveness(peer);
      ConsensusState other = view.stateOf(peer);
      if (other.epoch() > own.epoch()
          || (other.epoch() == own.epoch() && other.acceptedFrom() > tally.latest.acceptedFrom())) {
        tally.latest = other;
      }
      boolean hasLeft =
          liveness == PeerLivenessState.GONE || other.stage() == ConsensusStage.WITHDRAWN;
      // A rank that followed a later leader before it left may be part of that leader's majority,
      // so it still counts.
      if (!hasLeft || hasMovedOn(other, own)) {
        tally.voters++;
      }
      if (hasLeft) {
        continue;
      }
      if (liveness == PeerLivenessState.DEAD) {
        tally.dead++;
      } else if (liveness == PeerLivenessState.REACHABLE
          && other.hasSameRoundAndLeader(own)
          && other.stage() == own.stage()) {
        tally.caughtUp.set(peer);
      } else if (liveness == PeerLivenessState.REACHABLE
          && !hasMovedOn(other, own)
          && !view.isOverdue(peer)) {
        tally.awaited.set(peer);
      }
    }
    return tally;
  }
}
