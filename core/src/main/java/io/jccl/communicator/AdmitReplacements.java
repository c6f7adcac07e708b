package io.jccl.communicator;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.JcclException;
import io.jccl.bootstrap.UniqueIdCodec;
import io.jccl.engine.ByteArrayCollectives;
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
 * Runs an existing rank's side of {@link Communicator#admitReplacements}. Rank 0 is the
 * coordinator: it connects to the replacements that wait in the {@link ReplacementQueue}, and the
 * communicator then grows by that many ranks.
 */
final class AdmitReplacements implements AutoCloseable {
  static final int COORDINATOR = 0;

  private final Collectives calls;
  private final RankInitParams params;
  private final int rank;
  private final FailureDetector failureDetector;

  /** The coordinator's connections to the joining ranks, in rank order. Empty on other ranks. */
  private final List<ReplacementConnection> connections = new ArrayList<>();

  AdmitReplacements(
      Collectives calls, RankInitParams params, int rank, FailureDetector failureDetector) {
    this.calls = calls;
    this.params = params;
    this.rank = rank;
    this.failureDetector = failureDetector;
  }

  Optional<CommunicatorImpl> run(Reconfiguration reconfiguration) {
    int joiningRanks = countJoiningRanks();
    if (joiningRanks == 0) {
      return Optional.empty();
    }
    byte[] createdId = rank == COORDINATOR ? UniqueIdCodec.create(params.settings()) : null;
    try {
      byte[] id = ByteArrayCollectives.broadcast(calls, rank, createdId, COORDINATOR);
      return Optional.of(admit(joiningRanks, id, reconfiguration));
    } catch (JcclException e) {
      failureDetector.checkAll();
      if (!Errors.isRemote(e)) {
        throw e;
      }
      if (rank == COORDINATOR) {
        Log.warnUserOnce("going on without the replacements for now: " + e.getMessage());
      }
      return Optional.empty();
    } finally {
      if (createdId != null) {
        UniqueIdCodec.revoke(UniqueIdCodec.handle(createdId, params.settings()).secret());
      }
    }
  }

  private int countJoiningRanks() {
    int vacancies = params.settings().find(Settings.SIZE).orElse(0) - params.size();
    Optional<ReplacementQueue> queue =
        rank == COORDINATOR && vacancies > 0
            ? ReplacementQueue.of(params.settings())
            : Optional.empty();
    queue.ifPresent(replacements -> connections.addAll(replacements.collect(vacancies)));
    int[] count = {connections.size()};
    calls.broadcast(Buffer.of(count), Buffer.of(count), COORDINATOR);
    queue.ifPresent(replacements -> replacements.continuedSignal().signal());
    return count[0];
  }

  private CommunicatorImpl admit(int joiningRanks, byte[] id, Reconfiguration reconfiguration) {
    int size = params.size() + joiningRanks;
    for (int i = 0; i < connections.size(); i++) {
      connections.get(i).sendToken(new JoinToken(size, params.size() + i, id));
    }
    BootstrapHandle handle = UniqueIdCodec.handle(id, params.settings());
    CommunicatorImpl grown = reconfiguration.grow(calls, size, handle, this::checkJoiningRanks);
    connections.forEach(ReplacementConnection::confirm);
    return grown;
  }

  private void checkJoiningRanks() {
    for (int i = 0; i < connections.size(); i++) {
      connections.get(i).check(params.size() + i);
    }
  }

  @Override
  public void close() {
    connections.forEach(ReplacementConnection::close);
  }
}
