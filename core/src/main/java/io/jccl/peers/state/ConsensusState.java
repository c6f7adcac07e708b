package io.jccl.peers.state;

import io.jccl.net.BootstrapHandle;
import io.jccl.net.Frame;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.net.ProtocolException;
import java.util.Comparator;

/**
 * All of a rank's state in an {@code ConsensusRules}, which it shows to the others.
 *
 * @param epoch how many agreements of this communicator it knows to be over
 * @param decision the name of the proposal on which the last of them ended
 * @param leader whom it follows, which may be itself
 * @param proposal what it last accepted, or else, as a leader, what it proposes
 * @param acceptedFrom the leader from which it accepted that, or -1
 */
public record ConsensusState(
    int epoch,
    long decision,
    Stage stage,
    int leader,
    MembershipProposal proposal,
    int acceptedFrom)
    implements Frame.Body {
  /** How far a rank has come with its leader. */
  public enum Stage {
    /** In no agreement. */
    IDLE,
    PRESENT,
    /** A leader that is preparing its own proposal. */
    PROPOSING,
    /** It has its part of the successor. */
    READY,
    /** It could not make that part. */
    SPOILED,
    ACCEPTED,
    /** It has given up for good. */
    WITHDRAWN
  }

  private static final Comparator<ConsensusState> ORDER =
      Comparator.comparingInt(ConsensusState::epoch)
          .thenComparingInt(ConsensusState::leader)
          .thenComparing(ConsensusState::stage);

  public static final ConsensusState BLANK = idle(0, 0);
  static final int MOST_BYTES = BootstrapHandle.MOST_RANKS / Byte.SIZE + 256;

  public static ConsensusState idle(int epoch, long decision) {
    return new ConsensusState(epoch, decision, Stage.IDLE, 0, MembershipProposal.NOTHING, -1);
  }

  public ConsensusState at(Stage next) {
    return new ConsensusState(epoch, decision, next, leader, proposal, acceptedFrom);
  }

  public ConsensusState followingNext() {
    return new ConsensusState(epoch, decision, Stage.PRESENT, leader + 1, proposal, acceptedFrom);
  }

  public ConsensusState proposing(MembershipProposal draft) {
    return new ConsensusState(epoch, decision, Stage.PROPOSING, leader, draft, -1);
  }

  public ConsensusState accepting(MembershipProposal chosen) {
    return new ConsensusState(epoch, decision, Stage.ACCEPTED, leader, chosen, leader);
  }

  /** Of two ballots of one rank, the one that it showed last. */
  public static ConsensusState later(ConsensusState one, ConsensusState other) {
    return ORDER.compare(one, other) > 0 ? one : other;
  }

  /** Whether the two are in the same agreement, under the same leader. */
  public boolean isWith(ConsensusState other) {
    return stage != Stage.IDLE && epoch == other.epoch && leader == other.leader;
  }

  /** Whether the rank is taking part in an agreement now. */
  public boolean isInAgreement() {
    return stage != Stage.IDLE && stage != Stage.WITHDRAWN;
  }

  /** Whether, as a leader, it asks the members of its proposal to prepare. */
  public boolean invites() {
    return stage == Stage.PROPOSING || stage == Stage.READY;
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
    if (stage >= Stage.values().length) {
      throw new ProtocolException("a ballot at stage " + stage);
    }
    return new ConsensusState(
        epoch,
        decision,
        Stage.values()[stage],
        in.readInt(),
        MembershipProposal.readFrom(in),
        in.readInt());
  }
}
