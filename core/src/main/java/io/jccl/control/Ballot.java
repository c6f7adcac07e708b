package io.jccl.control;

import io.jccl.net.BootstrapHandle;
import io.jccl.net.Frame;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.net.ProtocolException;
import java.util.Comparator;

/**
 * All of a rank's state in an {@link Agreement}, which it shows to the others.
 *
 * @param epoch how many agreements of this communicator it knows to be over
 * @param decision the name of the proposal on which the last of them ended
 * @param leader whom it follows, which may be itself
 * @param proposal what it last accepted, or else, as a leader, what it proposes
 * @param acceptedFrom the leader from which it accepted that, or -1
 */
record Ballot(
    int epoch, long decision, Stage stage, int leader, Proposal proposal, int acceptedFrom)
    implements Frame.Body {
  /** How far a rank has come with its leader. */
  enum Stage {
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

  private static final Comparator<Ballot> ORDER =
      Comparator.comparingInt(Ballot::epoch)
          .thenComparingInt(Ballot::leader)
          .thenComparing(Ballot::stage);

  static final Ballot BLANK = idle(0, 0);
  static final int MOST_BYTES = BootstrapHandle.MOST_RANKS / Byte.SIZE + 256;

  static Ballot idle(int epoch, long decision) {
    return new Ballot(epoch, decision, Stage.IDLE, 0, Proposal.NOTHING, -1);
  }

  Ballot at(Stage next) {
    return new Ballot(epoch, decision, next, leader, proposal, acceptedFrom);
  }

  Ballot followingNext() {
    return new Ballot(epoch, decision, Stage.PRESENT, leader + 1, proposal, acceptedFrom);
  }

  Ballot proposing(Proposal draft) {
    return new Ballot(epoch, decision, Stage.PROPOSING, leader, draft, -1);
  }

  Ballot accepting(Proposal chosen) {
    return new Ballot(epoch, decision, Stage.ACCEPTED, leader, chosen, leader);
  }

  /** Of two ballots of one rank, the one that it showed last. */
  static Ballot later(Ballot one, Ballot other) {
    return ORDER.compare(one, other) > 0 ? one : other;
  }

  /** Whether the two are in the same agreement, under the same leader. */
  boolean isWith(Ballot other) {
    return stage != Stage.IDLE && epoch == other.epoch && leader == other.leader;
  }

  /** Whether the rank is taking part in an agreement now. */
  boolean isInAgreement() {
    return stage != Stage.IDLE && stage != Stage.WITHDRAWN;
  }

  /** Whether, as a leader, it asks the members of its proposal to prepare. */
  boolean invites() {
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

  static Ballot readFrom(DataInput in) throws IOException {
    int epoch = in.readInt();
    long decision = in.readLong();
    int stage = in.readUnsignedByte();
    if (stage >= Stage.values().length) {
      throw new ProtocolException("a ballot at stage " + stage);
    }
    return new Ballot(
        epoch, decision, Stage.values()[stage], in.readInt(), Proposal.readFrom(in), in.readInt());
  }
}
