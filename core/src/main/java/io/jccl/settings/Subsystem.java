package io.jccl.settings;

/** The topics that {@code NCCL_DEBUG_SUBSYS} chooses from. All of NCCL's, though some are mute. */
public enum Subsystem {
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
  DESTROY
}
