package io.jccl.peers.state;

import io.jccl.net.Frame;
import io.jccl.net.ListenAddress;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.security.SecureRandom;
import java.util.BitSet;
import org.jspecify.annotations.Nullable;

/**
 * A successor of a communicator, as the leader of an {@code ConsensusRules} proposes it.
 *
 * @param name tells it from all other proposals
 * @param grows whether it takes in newcomers, and does not leave out ranks
 * @param members the ranks that go on; never changed
 * @param root where they meet, if they need a place for that
 */
public record MembershipProposal(
    long name, boolean grows, BitSet members, @Nullable ListenAddress root) implements Frame.Body {
  /** That there be no successor this time. */
  public static final MembershipProposal NOTHING =
      new MembershipProposal(0, false, new BitSet(), null);

  /** A name that is not that of {@link #NOTHING}, and all but surely no other proposal's. */
  public static long freshName() {
    return new SecureRandom().nextLong(1, Long.MAX_VALUE);
  }

  @Override
  public void writeTo(DataOutput out) throws IOException {
    out.writeLong(name);
    out.writeBoolean(grows);
    byte[] bits = members.toByteArray();
    out.writeChar(bits.length);
    out.write(bits);
    Frame.writeOptional(out, root);
  }

  static MembershipProposal readFrom(DataInput in) throws IOException {
    long name = in.readLong();
    boolean grows = in.readBoolean();
    byte[] bits = new byte[in.readChar()];
    in.readFully(bits);
    return new MembershipProposal(
        name, grows, BitSet.valueOf(bits), in.readBoolean() ? ListenAddress.readFrom(in) : null);
  }
}
