package io.jccl.engine;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.JcclException;
import io.jccl.bootstrap.UniqueIdCodec;
import io.jccl.health.FailureDetector;
import io.jccl.launch.JoinToken;
import io.jccl.launch.ReplacementConnection;
import io.jccl.launch.ReplacementQueue;
import io.jccl.net.BootstrapHandle;
import io.jccl.os.Errors;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/**
 * A member's part in {@link Communicator#admitReplacements}. Rank 0 is the host: it fetches whoever
 * waits in the {@link ReplacementQueue}, and the members grow by that many.
 */
final class Admission implements AutoCloseable {
  static final int HOST = 0;

  private final Collectives members;
  private final Membership membership;
  private final int rank;
  private final FailureDetector health;

  /** The host's, in the order of the newcomers' ranks. */
  private final List<ReplacementConnection> connections = new ArrayList<>();

  Admission(Collectives members, Membership membership, int rank, FailureDetector health) {
    this.members = members;
    this.membership = membership;
    this.rank = rank;
    this.health = health;
  }

  Optional<Rank> run(Succession succession) {
    int newcomers = countNewcomers();
    if (newcomers == 0) {
      return Optional.empty();
    }
    byte[] own = rank == HOST ? UniqueIdCodec.create(membership.settings()) : null;
    try {
      byte[] id = ByteArrays.broadcast(members, rank, own, HOST);
      return Optional.of(admit(newcomers, id, succession));
    } catch (JcclException e) {
      health.checkAll();
      if (!Errors.isRemote(e)) {
        throw e;
      }
      if (rank == HOST) {
        Log.advise("going on without the replacements for now: " + e.getMessage());
      }
      return Optional.empty();
    } finally {
      if (own != null) {
        UniqueIdCodec.revoke(UniqueIdCodec.handle(own, membership.settings()).secret());
      }
    }
  }

  private int countNewcomers() {
    int vacancies = membership.settings().find(Settings.SIZE).orElse(0) - membership.size();
    Optional<ReplacementQueue> queue =
        rank == HOST && vacancies > 0
            ? ReplacementQueue.of(membership.settings())
            : Optional.empty();
    queue.ifPresent(open -> connections.addAll(open.collect(vacancies)));
    int[] count = {connections.size()};
    members.broadcast(Buffer.of(count), Buffer.of(count), HOST);
    queue.ifPresent(open -> open.goingOn().ring());
    return count[0];
  }

  private Rank admit(int newcomers, byte[] id, Succession succession) {
    int size = membership.size() + newcomers;
    for (int i = 0; i < connections.size(); i++) {
      connections.get(i).hand(new JoinToken(size, membership.size() + i, id));
    }
    BootstrapHandle handle = UniqueIdCodec.handle(id, membership.settings());
    Rank grown = succession.grow(members, size, handle, this::checkNewcomers);
    connections.forEach(ReplacementConnection::welcome);
    return grown;
  }

  private void checkNewcomers() {
    for (int i = 0; i < connections.size(); i++) {
      connections.get(i).check(membership.size() + i);
    }
  }

  @Override
  public void close() {
    connections.forEach(ReplacementConnection::close);
  }
}
