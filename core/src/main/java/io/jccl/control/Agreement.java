package io.jccl.control;

import io.jccl.control.Ballot.Stage;
import java.util.BitSet;

/**
 * The rules by which ranks decide on one {@link Proposal}, or on nothing, while any of them may die
 * or stop. They keep no state and never wait, so that a test can try every order of events.
 *
 * <p>This is Paxos with the lowest rank that is left as the leader, and its number as the round's.
 * The leader gathers followers, and takes over what any rank has accepted before. If there is no
 * such thing, it proposes a successor, and goes on with that only if all its members have prepared
 * it. So whoever learns of a decision already holds the result. The leader decides when all have
 * accepted: a rank that has decided may close at once, and the others must then reach the same
 * decision without it. Only ranks that are overdue can be passed over, and only by a majority of
 * those that are not known to be gone.
 */
record Agreement(int rank, int size, View view) {
  /** What a rank can find out and do. */
  interface View {
    /** Whether a peer has certainly died or closed. */
    boolean isGone(int peer);

    /** A ballot that the peer has shown, perhaps not its last. */
    Ballot ballot(int peer);

    /** Whether a peer has had its time to act. */
    boolean isOverdue(int peer);

    /** A successor of these ranks. */
    Proposal draft(BitSet present);

    /** Makes this rank's part of a successor. Returns whether that worked. */
    boolean prepare(Proposal proposal);
  }

  /** The rank's next ballot: the same while it has to wait, and an idle one when it has decided. */
  Ballot next(Ballot own) {
    if (own.leader() != rank) {
      return follow(own);
    }
    if (own.stage() == Stage.PROPOSING) {
      return view.prepare(own.proposal()) ? own.at(Stage.READY) : own.accepting(Proposal.NOTHING);
    }
    return lead(own);
  }

  /** Whether the proposal that this rank is preparing can no longer be chosen. */
  boolean isInVain(Ballot own) {
    if (own.leader() == rank) {
      return own.proposal().members().stream().anyMatch(peer -> peer != rank && spoils(peer, own));
    }
    Ballot lead = view.ballot(own.leader());
    return view.isGone(own.leader()) || !lead.isWith(own) || !lead.invites();
  }

  private boolean spoils(int member, Ballot own) {
    Ballot other = view.ballot(member);
    return view.isGone(member)
        || other.stage() == Stage.WITHDRAWN
        || hasMovedOn(other, own)
        || (other.isWith(own) && other.stage() == Stage.SPOILED);
  }

  private static boolean hasMovedOn(Ballot other, Ballot own) {
    return other.epoch() > own.epoch()
        || (other.epoch() == own.epoch() && other.leader() > own.leader());
  }

  private Ballot follow(Ballot own) {
    boolean gone = view.isGone(own.leader()); // first: a rank decides before it closes
    Ballot lead = view.ballot(own.leader());
    if (lead.epoch() > own.epoch()) {
      return Ballot.idle(lead.epoch(), lead.decision());
    }
    if (gone || lead.stage() == Stage.WITHDRAWN || view.isOverdue(own.leader())) {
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

  private Ballot lead(Ballot own) {
    Count count = count(own);
    if (count.latest.epoch() > own.epoch()) {
      return Ballot.idle(count.latest.epoch(), count.latest.decision());
    }
    if (own.stage() == Stage.READY) {
      BitSet unready = (BitSet) own.proposal().members().clone();
      unready.andNot(count.level);
      boolean hopeless = isInVain(own) || !unready.stream().allMatch(count.awaited::get);
      if (hopeless || unready.isEmpty()) {
        return own.accepting(hopeless ? Proposal.NOTHING : own.proposal());
      }
      return own;
    }
    if (!count.awaited.isEmpty()) {
      return own;
    }
    if (2 * count.level.cardinality() <= count.living) {
      return own.at(Stage.WITHDRAWN);
    }
    if (own.stage() == Stage.ACCEPTED) {
      return Ballot.idle(own.epoch() + 1, own.proposal().name());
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

    int living = 1;

    /** A ballot of a later epoch, or else the one that was accepted last. */
    Ballot latest;

    Count(Ballot own) {
      latest = own;
      level.set(own.leader());
    }
  }

  private Count count(Ballot own) {
    Count count = new Count(own);
    for (int peer = 0; peer < size && count.latest.epoch() == own.epoch(); peer++) {
      if (peer == rank) {
        continue;
      }
      boolean gone = view.isGone(peer);
      Ballot other = view.ballot(peer);
      if (other.epoch() > own.epoch()
          || (other.epoch() == own.epoch() && other.acceptedFrom() > count.latest.acceptedFrom())) {
        count.latest = other;
      }
      if (!gone && other.stage() != Stage.WITHDRAWN) {
        count.living++;
        if (other.isWith(own) && other.stage() == own.stage()) {
          count.level.set(peer);
        } else if (!hasMovedOn(other, own) && !view.isOverdue(peer)) {
          count.awaited.set(peer);
        }
      }
    }
    return count;
  }
}
