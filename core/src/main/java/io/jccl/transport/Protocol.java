package io.jccl.transport;

import io.jccl.call.Kind;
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
public final class Protocol {
  private final Set<Kind> copied = EnumSet.noneOf(Kind.class);
  private boolean inPlace;

  public Protocol(Settings settings, Kind carried) {
    Optional<AlgoProtoFilter> filter = settings.find(Settings.PROTO);
    for (Kind kind : Kind.values()) {
      if (filter.isPresent() && !filter.get().allows(kind.toString(), "Simple")) {
        copied.add(kind);
      }
    }
    switchTo(carried);
  }

  /** For sockets that calls of several kinds use in turn. */
  public void switchTo(Kind carried) {
    inPlace = !copied.contains(carried);
  }

  boolean usesInPlace(HostBuffer buffer) {
    return inPlace && buffer.memory().isNative();
  }
}
