package io.jccl.settings;

/** The values of {@code JCCL_COMPRESSION}. */
public enum Compression {
  NONE,
  BF16;

  /** Shorter calls gain no time from compression, and are often counts and losses. */
  public static final long LEAST_BYTES = 4096;
}
