package io.jccl.settings;

import java.util.List;
import java.util.stream.Stream;

/**
 * The subsystems that {@code NCCL_DEBUG_SUBSYS} chooses from. All of NCCL's are accepted, though
 * jccl logs nothing under some.
 */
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

  /** Returns the words that the setting accepts. */
  static List<String> words() {
    return Stream.concat(Stream.of(values()).map(LogSubsystem::name), Stream.of("ALL")).toList();
  }
}
