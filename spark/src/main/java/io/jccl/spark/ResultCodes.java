package io.jccl.spark;

/** NCCL's result codes, as a {@link io.jccl.JcclException} carries them. */
final class ResultCodes {
  static final int INVALID_USAGE = 5;
  static final int REMOTE_ERROR = 6;

  private ResultCodes() {}
}
