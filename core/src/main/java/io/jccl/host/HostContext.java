package io.jccl.host;

import io.jccl.health.FailureDetector;
import io.jccl.peers.Peers;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import io.jccl.transport.Links;
import org.jspecify.annotations.Nullable;

/** What all of a rank's operations work with. It has links only if it has a network. */
public record HostContext(
    Peers peers, @Nullable Links links, FailureDetector health, Settings settings, Log log) {
  /** Whether neighbours may read this rank's buffers where they lie. */
  public boolean lends() {
    return !settings.get(Settings.P2P_DISABLE);
  }
}
