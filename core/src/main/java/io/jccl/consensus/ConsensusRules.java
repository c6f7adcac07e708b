package io.jccl.consensus;

import io.jccl.peers.PeerLiveness;
import io.jccl.peers.state.ConsensusState;
import io.jccl.peers.state.ConsensusState.Stage;
import io.jccl.peers.state.MembershipProposal;
import java.util.BitSet;

/**
 * The rules by which ranks decide on one {@link MembershipProposal}, or on nothing, while any of
 * them may die or stop. They keep no state and never wait, so that a test can try every order of
 * events.
 *
 * <p>This is Paxos with the lowest rank that is left as the leader, and its number as the round's.
 * The leader gathers followers, and takes over what any rank has accepted before. If there is no
 * such thing, it proposes a successor, and goes on with that only if all its members have prepared
 * it. So whoever learns of a decision already holds the result. The leader decides when all have
 * accepted: a rank that has decided may close at once, and the others must then reach the same
 * decision without it.
 *
 * <p>Only a majority can pass over ranks that are overdue, unreachable or dead. A rank is left out
 * of that count only if its last ballot is known, since it may have gone on before it ended. Half
 * of the ranks are enough if all others are dead: those were too few to have decided.
 */
record ConsensusRules(int rank, int size, View view) {
  /** What a rank can find out and do. */
  interface View {
    PeerLiveness liveness(int peer);

    /** A ballot that the peer has shown: its last once it is known to be gone, and else any. */
    ConsensusState ballot(int peer);

    /** Whether a peer has had its time to act. */
    boolean isOverdue(int peer);

    /** A successor of these ranks. */
    MembershipProposal draft(BitSet present);

    /** Makes this rank's part of a successor. Returns whether that worked. */
    boolean prepare(MembershipProposal proposal);
  }

  /** The rank's next ballot: the same while it has to wait, and an idle one when it has decided. */
  ConsensusState next(ConsensusState own) {
    if (own.leader() != rank) {
      return follow(own);
    }
    if (own.stage() == Stage.PROPOSING) {
      return view.prepare(own.proposal())
          ? own.at(Stage.READY)
          : own.accepting(MembershipProposal.NOTHING);
    }
    return lead(own);
  }

  /** Whether the proposal that this rank is preparing can no longer be chosen. */
  boolean isInVain(ConsensusState own) {
    if (own.leader() == rank) {
      return own.proposal().members().stream().anyMatch(peer -> peer != rank && spoils(peer, own));
    }
    ConsensusState lead = view.ballot(own.leader());
    return view.liveness(own.leader()) != PeerLiveness.REACHABLE
        || !lead.isWith(own)
        || !lead.invites();
  }

  private boolean spoils(int member, ConsensusState own) {
    ConsensusState other = view.ballot(member);
    return view.liveness(member) != PeerLiveness.REACHABLE
        || other.stage() == Stage.WITHDRAWN
        || hasMovedOn(other, own)
        || (other.isWith(own) && other.stage() == Stage.SPOILED);
  }

  private static boolean hasMovedOn(ConsensusState other, ConsensusState own) {
    return other.epoch() > own.epoch()
        || (other.epoch() == own.epoch() && other.leader() > own.leader());
  }

  private ConsensusState follow(ConsensusState own) {
    boolean lost =
        view.liveness(own.leader())
            != PeerLiveness.REACHABLE; // first: a rank decides before it closes
    ConsensusState lead = view.ballot(own.leader());
    if (lead.epoch() > own.epoch()) {
      return ConsensusState.idle(lead.epoch(), lead.decision());
    }
    if (lost || lead.stage() == Stage.WITHDRAWN || view.isOverdue(own.leader())) {
      return own.followingNext();
    }
    if (lead.isWith(own) && lead.stage() == Stage.ACCEPTED) {
      return own.accepting(lead.proposal());
    }
    boolean invited = lead.isWith(own) && lead.invites() && lead.proposal().members().get(rank);
    if (invited && own.stage() == Stage.PRESENT) {
      return own.at(view.prepare(lead.proposal()) ? Stage.READY : Stage.SPOILED);
    }
    return own;
  }

  private ConsensusState lead(ConsensusState own) {
    Count count = count(own);
    if (count.latest.epoch() > own.epoch()) {
      return ConsensusState.idle(count.latest.epoch(), count.latest.decision());
    }
    if (own.stage() == Stage.READY) {
      BitSet unready = (BitSet) own.proposal().members().clone();
      unready.andNot(count.level);
      boolean hopeless = isInVain(own) || !unready.stream().allMatch(count.awaited::get);
      if (hopeless || unready.isEmpty()) {
        return own.accepting(hopeless ? MembershipProposal.NOTHING : own.proposal());
      }
      return own;
    }
    if (!count.awaited.isEmpty()) {
      return own;
    }
    if (!count.isQuorum()) {
      return own.at(Stage.WITHDRAWN);
    }
    if (own.stage() == Stage.ACCEPTED) {
      return ConsensusState.idle(own.epoch() + 1, own.proposal().name());
    }
    return count.latest.acceptedFrom() >= 0
        ? own.accepting(count.latest.proposal())
        : own.proposing(view.draft(count.level));
  }

  /** What a leader sees in one look at all ranks. */
  private static final class Count {
    /** The ranks that are at the leader's stage, and the leader. */
    final BitSet level = new BitSet();

    /** The ranks that may yet get there in time. */
    final BitSet awaited = new BitSet();

    /** The ranks that count towards a quorum, and those of them that are dead. */
    int voters = 1;

    int dead;

    /** A ballot of a later epoch, or else the one that was accepted last. */
    ConsensusState latest;

    Count(ConsensusState own) {
      latest = own;
      level.set(own.leader());
    }

    boolean isQuorum() {
      int here = level.cardinality();
      return 2 * here > voters || (2 * here == voters && here == dead);
    }
  }

  private Count count(ConsensusState own) {
    Count count = new Count(own);
    for (int peer = 0; peer < size && count.latest.epoch() == own.epoch(); peer++) {
      if (peer == rank) {
        continue;
      }
      PeerLiveness liveness = view.liveness(peer);
      ConsensusState other = view.ballot(peer);
      if (other.epoch() > own.epoch()
          || (other.epoch() == own.epoch() && other.acceptedFrom() > count.latest.acceptedFrom())) {
        count.latest = other;
      }
      boolean hasLeft = liveness == PeerLiveness.GONE || other.stage() == Stage.WITHDRAWN;
      // One that followed a later leader before it left may be part of that leader's majority.
      if (!hasLeft || hasMovedOn(other, own)) {
        count.voters++;
      }
      if (hasLeft) {
        continue;
      }
      if (liveness == PeerLiveness.DEAD) {
        count.dead++;
      } else if (liveness == PeerLiveness.REACHABLE
          && other.isWith(own)
          && other.stage() == own.stage()) {
        count.level.set(peer);
      } else if (liveness == PeerLiveness.REACHABLE
          && !hasMovedOn(other, own)
          && !view.isOverdue(peer)) {
        count.awaited.set(peer);
      }
    }
    return count;
  }
}
