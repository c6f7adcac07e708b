package io.jccl.engine;

import io.jccl.Config;
import io.jccl.CudaDevice;
import io.jccl.net.Secret;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.util.List;

/**
 * What a rank brings to a communicator.
 *
 * @param parents each rank's number in the communicator that was split; empty if there was none
 */
record Membership(
    Secret secret, int size, List<Integer> parents, Config config, Settings settings, Log log) {

  /** Reads the settings, which throws if one is not understood. */
  static Membership of(Secret secret, int size, Config config) {
    if (config == null) {
      throw new IllegalArgumentException("config is null; expected Config.builder().build()");
    }
    Settings settings = Settings.of(config.settings());
    Log log = new Log(settings, config.device().map(CudaDevice::ordinal).orElse(-1));
    log.settings(settings);
    return new Membership(secret, size, List.of(), config, settings, log);
  }

  /** The membership in a communicator of some of these ranks, which {@code purpose} sets apart. */
  Membership child(String purpose, List<Integer> members) {
    return new Membership(secret.derive(purpose), members.size(), members, config, settings, log);
  }

  /** The communicator's name in logs, the same on all ranks. */
  String name() {
    return secret.name("log").substring(0, 13);
  }

  int parentRank(int rank) {
    if (parents.isEmpty()) {
      throw new IllegalStateException("this communicator has no parent; expected one from split");
    }
    checkRank(rank);
    return parents.get(rank);
  }

  void checkRank(int rank) {
    if (rank < 0 || rank >= size) {
      throw new IllegalArgumentException("rank is " + rank + "; expected 0 to " + (size - 1));
    }
  }
}
