package io.jccl.settings;

/** The values of {@code JCCL_COMPRESSION}. */
public enum Compression {
  NONE,
  BF16
}
