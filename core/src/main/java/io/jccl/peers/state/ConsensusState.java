package io.jccl.peers.state;

import io.jccl.net.BootstrapHandle;
import io.jccl.net.Frame;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.net.ProtocolException;
import java.util.Comparator;

/**
 * A rank's whole state in the consensus protocol, which it publishes to the other ranks.
 *
 * @param epoch the number of this communicator's consensus rounds that the rank knows to be over
 * @param decision the id of the proposal that the last of those rounds decided on
 * @param leader the rank that this one follows, which may be itself
 * @param proposal the proposal that the rank last accepted, or else the one that it makes as leader
 * @param acceptedFrom the leader from which the rank accepted that proposal, or -1
 */
public record ConsensusState(
    int epoch,
    long decision,
    ConsensusStage stage,
    int leader,
    MembershipProposal proposal,
    int acceptedFrom)
    implements Frame.Body {
  /** How far a rank has progressed under its current leader. */
  public enum ConsensusStage {
    /** The rank is in no consensus round. */
    IDLE,
    PRESENT,
    /** The rank is a leader that is preparing its own proposal. */
    PROPOSING,
    /** The rank has created its part of the successor communicator. */
    READY,
    /** The rank has failed to create its part of the successor communicator. */
    PREPARE_FAILED,
    ACCEPTED,
    /** The rank has left the protocol permanently. */
    WITHDRAWN
  }

  private static final Comparator<ConsensusState> ORDER =
      Comparator.comparingInt(ConsensusState::epoch)
          .thenComparingInt(ConsensusState::leader)
          .thenComparing(ConsensusState::stage);

  public static final ConsensusState INITIAL = idle(0, 0);
  static final int MAX_BYTES = BootstrapHandle.MAX_RANKS / Byte.SIZE + 256;

  public static ConsensusState idle(int epoch, long decision) {
    return new ConsensusState(
        epoch, decision, ConsensusStage.IDLE, 0, MembershipProposal.NOTHING, -1);
  }

  public ConsensusState withStage(ConsensusStage next) {
    return new ConsensusState(epoch, decision, next, leader, proposal, acceptedFrom);
  }

  public ConsensusState followingNextLeader() {
    return new ConsensusState(
        epoch, decision, ConsensusStage.PRESENT, leader + 1, proposal, acceptedFrom);
  }

  public ConsensusState proposing(MembershipProposal draft) {
    return new ConsensusState(epoch, decision, ConsensusStage.PROPOSING, leader, draft, -1);
  }

  public ConsensusState accepting(MembershipProposal chosen) {
    return new ConsensusState(epoch, decision, ConsensusStage.ACCEPTED, leader, chosen, leader);
  }

  /** Returns whichever of two states of one rank was published later. */
  public static ConsensusState later(ConsensusState one, ConsensusState other) {
    return ORDER.compare(one, other) > 0 ? one : other;
  }

  /** Returns whether both states are in the same consensus round, under the same leader. */
  public boolean hasSameRoundAndLeader(ConsensusState other) {
    return stage != ConsensusStage.IDLE && epoch == other.epoch && leader == other.leader;
  }

  /** Returns whether the rank is taking part in a consensus round. */
  public boolean isInRound() {
    return stage != ConsensusStage.IDLE && stage != ConsensusStage.WITHDRAWN;
  }

  /** Returns whether the rank, as leader, is asking the members of its proposal to prepare. */
  public boolean requestsPrepare() {
    return stage == ConsensusStage.PROPOSING || stage == ConsensusStage.READY;
  }

  @Override
  public void writeTo(DataOutput out) throws IOException {
    out.writeInt(epoch);
    out.writeLong(decision);
    out.writeByte(stage.ordinal());
    out.writeInt(leader);
    proposal.writeTo(out);
    out.writeInt(acceptedFrom);
  }

  public static ConsensusState readFrom(DataInput in) throws IOException {
    int epoch = in.readInt();
    long decision = in.readLong();
    int stage = in.readUnsignedByte();
    if (stage >= ConsensusStage.values().length) {
      throw new ProtocolException("a consensus state has the unknown stage " + stage);
    }
    return new ConsensusState(
        epoch,
        decision,
        ConsensusStage.values()[stage],
        in.readInt(),
        MembershipProposal.readFrom(in),
        in.readInt());
  }
}
