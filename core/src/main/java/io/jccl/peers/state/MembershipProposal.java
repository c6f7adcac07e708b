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
 * A successor communicator, as the leader of a consensus round proposes it.
 *
 * @param id the id that distinguishes this proposal from all others
 * @param grows whether the successor adds joining ranks, instead of leaving ranks out
 * @param members the ranks that continue in the successor; never modified
 * @param serverAddress the address of their bootstrap server, if they need one
 */
public record MembershipProposal(
    long id, boolean grows, BitSet members, @Nullable ListenAddress serverAddress)
    implements Frame.Body {
  /** The proposal that this round create no successor. */
  public static final MembershipProposal NOTHING =
      new MembershipProposal(0, false, new BitSet(), null);

  /**
   * Returns a random id. It differs from that of {@link #NOTHING}, and almost surely from all
   * others.
   */
  public static long randomId() {
    return new SecureRandom().nextLong(1, Long.MAX_VALUE);
  }

  @Override
  public void writeTo(DataOutput out) throws IOException {
    out.writeLong(id);
    out.writeBoolean(grows);
    byte[] bits = members.toByteArray();
    out.writeChar(bits.length);
    out.write(bits);
    Frame.writeOptional(out, serverAddress);
  }

  static MembershipProposal readFrom(DataInput in) throws IOException {
    long id = in.readLong();
    boolean grows = in.readBoolean();
    byte[] bits = new byte[in.readChar()];
    in.readFully(bits);
    return new MembershipProposal(
        id, grows, BitSet.valueOf(bits), in.readBoolean() ? ListenAddress.readFrom(in) : null);
  }
}
