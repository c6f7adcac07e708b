package io.jccl.transport;

import io.jccl.call.CallKind;
import io.jccl.memory.HostBuffer;
import io.jccl.settings.AlgoProtoFilter;
import io.jccl.settings.Settings;
import java.util.EnumSet;
import java.util.Optional;
import java.util.Set;

/**
 * Decides whether a group of links sends and receives long messages in place or copies them,
 * according to {@code NCCL_PROTO} for the kind of call that they carry.
 */
public final class ZeroCopyPolicy {
  private final Set<CallKind> copiedKinds = EnumSet.noneOf(CallKind.class);
  private boolean isEnabled;

  public ZeroCopyPolicy(Settings settings, CallKind callKind) {
    Optional<AlgoProtoFilter> filter = settings.find(Settings.PROTO);
    for (CallKind kind : CallKind.values()) {
      if (filter.isPresent() && !filter.get().allows(kind.toString(), "Simple")) {
        copiedKinds.add(kind);
      }
    }
    switchTo(callKind);
  }

  /** Sets the current kind of call, for links that calls of several kinds use in turn. */
  public void switchTo(CallKind callKind) {
    isEnabled = !copiedKinds.contains(callKind);
  }

  boolean appliesTo(HostBuffer buffer) {
    return isEnabled && buffer.memory().isNative();
  }
}
