package io.jccl.settings;

import java.util.List;
import java.util.stream.Stream;

/** The topics that {@code NCCL_DEBUG_SUBSYS} chooses from. All of NCCL's, though some are mute. */
public enum LogSubsystem {
  INIT,
  BOOTSTRAP,
  ENV,
  COLL,
  P2P,
  SHM,
  NET,
  GRAPH,
  TUNING,
  ALLOC,
  ALLOC_HOST,
  CALL,
  PROXY,
  NVLS,
  REG,
  PROFILE,
  RAS,
  DESTROY;

  /** The words that the setting takes. */
  static List<String> words() {
    return Stream.concat(Stream.of(values()).map(LogSubsystem::name), Stream.of("ALL")).toList();
  }
}
