package io.jccl.transport;

import io.jccl.call.CallKind;
import io.jccl.memory.HostBuffer;
import io.jccl.settings.AlgoProtoFilter;
import io.jccl.settings.Settings;
import java.util.EnumSet;
import java.util.Optional;
import java.util.Set;

/**
 * Whether some sockets send and receive long messages where they lie, or copy them, as {@code
 * NCCL_PROTO} has it for the calls that they carry.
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

  /** For sockets that calls of several kinds use in turn. */
  public void switchTo(CallKind carried) {
    inPlace = !copied.contains(carried);
  }

  boolean usesInPlace(HostBuffer buffer) {
    return inPlace && buffer.memory().isNative();
  }
}
