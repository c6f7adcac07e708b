package io.jccl.host;

import io.jccl.health.FailureDetector;
import io.jccl.peers.Peers;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import io.jccl.transport.Links;
import org.jspecify.annotations.Nullable;

/**
 * The state that all host operations of a rank use. {@code links} is null unless the rank uses the
 * network.
 */
public record HostContext(
    Peers peers,
    @Nullable Links links,
    FailureDetector failureDetector,
    Settings settings,
    Log log) {
  /** Whether local peers may read this rank's buffers in place. */
  public boolean allowsZeroCopy() {
    return !settings.get(Settings.P2P_DISABLE);
  }
}
