package io.jccl.settings;

/** The values of {@code NCCL_DEBUG}, quietest first. */
public enum Level {
  NONE,
  VERSION,
  WARN,
  INFO,
  ABORT,
  TRACE
}
