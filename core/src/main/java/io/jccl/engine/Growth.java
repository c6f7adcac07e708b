package io.jccl.engine;

import io.jccl.Communicator;
import io.jccl.JcclException;
import io.jccl.control.Council;
import io.jccl.control.Health;
import io.jccl.control.Peers;
import io.jccl.control.Proposal;
import io.jccl.os.Errors;
import java.util.BitSet;
import org.jspecify.annotations.Nullable;

/**
 * A member's part in {@link Communicator#grow}: an ordinary init, and then an agreement in the
 * parent. An init can succeed on some ranks and fail on others, and the members would then each
 * look for survivors in another communicator.
 */
final class Growth implements Council.Matter {
  private final Peers peers;
  private final Health health;
  private @Nullable Rank grown;
  private long supported = Proposal.NOTHING.name();

  Growth(Peers peers, Health health) {
    this.peers = peers;
    this.health = health;
  }

  /** {@code checkNewcomers} throws if one is known not to come. */
  Rank run(Membership child, Council council, Runnable checkCaller, Runnable checkNewcomers) {
    Runnable checkRanks =
        () -> {
          health.checkAll();
          checkNewcomers.run();
        };
    JcclException setback = null;
    try {
      grown = (Rank) Communicators.join(child, peers.rank(), checkRanks);
    } catch (JcclException e) {
      health.checkAll(); // without this rank's support, nobody can decide to grow
      setback = e;
    }
    try {
      long name = council.decide(this, checkCaller);
      if (name != Proposal.NOTHING.name() && name != supported) {
        throw council.leftOut();
      }
      if (grown != null && name != Proposal.NOTHING.name()) {
        Rank result = grown;
        grown = null;
        return result;
      }
      if (grown != null) {
        grown.succession().dissolve();
      }
    } finally {
      if (grown != null) {
        grown.close();
      }
    }
    health.checkAll();
    throw setback != null ? setback : Errors.remote("another member failed to grow");
  }

  @Override
  public Proposal draft(BitSet present) {
    BitSet all = new BitSet();
    all.set(0, peers.size());
    return new Proposal(Proposal.freshName(), true, all, null);
  }

  @Override
  public boolean prepare(Proposal proposal, Runnable check) {
    if (!proposal.grows() || grown == null) {
      return false;
    }
    supported = proposal.name();
    return true;
  }
}
