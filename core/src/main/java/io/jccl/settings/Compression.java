package io.jccl.settings;

/** The values of {@code JCCL_COMPRESSION}. */
public enum Compression {
  NONE,
  BF16;

  /**
   * The smallest call that is compressed. Smaller calls gain no time, and often hold counts or
   * losses.
   */
  public static final long MIN_BYTES = 4096;
}
