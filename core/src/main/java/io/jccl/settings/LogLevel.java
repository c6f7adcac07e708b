package io.jccl.settings;

/** The values of {@code NCCL_DEBUG}, quietest first. */
public enum LogLevel {
  NONE,
  VERSION,
  WARN,
  INFO,
  ABORT,
  TRACE
}
