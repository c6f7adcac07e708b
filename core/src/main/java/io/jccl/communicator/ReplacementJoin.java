package io.jccl.communicator;

import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.JcclException;
import io.jccl.bootstrap.UniqueIdCodec;
import io.jccl.launch.JoinToken;
import io.jccl.launch.ReplacementConnection;
import io.jccl.launch.ReplacementQueue;
import io.jccl.os.Errors;
import io.jccl.settings.Settings;
import io.jccl.wait.MonotonicClock;
import org.jspecify.annotations.Nullable;

/**
 * Runs the init of a process that replaces a rank, which is the other side of {@link
 * AdmitReplacements}. If an admission fails because of another rank, the process returns to the
 * replacement queue and waits for the next one.
 */
final class ReplacementJoin {
  private final Config config;
  private final Settings settings;
  private final long deadlineNanos;

  ReplacementJoin(Config config, Settings settings) {
    this.config = config;
    this.settings = settings;
    deadlineNanos = MonotonicClock.nanoTime() + settings.get(Settings.TIMEOUT).toNanos();
  }

  Communicator join(int replacedRank) {
    ReplacementQueue queue =
        ReplacementQueue.of(settings)
            .orElseThrow(
                () -> Errors.usage("JCCL_REPLACEMENT is set, but not by jccl run --restart"));
    while (true) {
      try (ReplacementConnection connection = queue.await(replacedRank, deadlineNanos)) {
        Communicator joined = joinThrough(connection);
        if (joined != null) {
          queue.admittedSignal(settings.get(Settings.REPLACEMENT)).signal();
          return joined;
        }
      }
    }
  }

  private @Nullable Communicator joinThrough(ReplacementConnection connection) {
    JoinToken token = connection.awaitToken(deadlineNanos);
    Communicator joined = token == null ? null : init(token, connection);
    if (joined == null || connection.awaitConfirmation(deadlineNanos)) {
      return joined;
    }
    joined.close();
    return null;
  }

  private @Nullable Communicator init(JoinToken token, ReplacementConnection connection) {
    RankInitParams params =
        RankInitParams.of(
            UniqueIdCodec.handle(token.id(), settings), token.size(), config, settings);
    try {
      return CommunicatorFactory.join(
          params, token.rank(), () -> connection.check(AdmitReplacements.COORDINATOR));
    } catch (JcclException e) {
      if (Errors.isRemote(e) || connection.isBroken()) {
        return null;
      }
      throw e;
    }
  }
}
