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
  private final Set<CallKind> copied = EnumSet.noneOf(CallKind.class);
  private boolean inPlace;

  public ZeroCopyPolicy(Settings settings, CallKind carried) {
    Optional<AlgoProtoFilter> filter = settings.find(Settings.PROTO);
    for (CallKind kind : CallKind.values()) {
      if (filter.isPresent() && !filter.get().allows(kind.toString(), "Simple")) {
        copied.add(kind);
      }
    }
    switchTo(carried);
  }

  /** Sets the current kind of call, for links that calls of several kinds use in turn. */
  public void switchTo(CallKind carried) {
    inPlace = !copied.contains(carried);
  }

  boolean usesInPlace(HostBuffer buffer) {
    return inPlace && buffer.memory().isNative();
  }
}
