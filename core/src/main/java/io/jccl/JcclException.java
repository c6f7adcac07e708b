package io.jccl;

/** A failure of communication, of the system or of CUDA. */
public class JcclException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** NCCL's result code. */
  private final int code;

  /**
   * Makes an exception.
   *
   * @param code NCCL's result code, as {@link #code()} lists them
   * @param message what happened
   */
  public JcclException(int code, String message) {
    super(message);
    this.code = code;
  }

  /**
   * NCCL's result code for this failure.
   *
   * @return 1 CUDA error, 2 system error, 3 internal error, 4 invalid argument, 5 invalid usage, 6
   *     remote error or 8 time-out
   */
  public int code() {
    return code;
  }
}
