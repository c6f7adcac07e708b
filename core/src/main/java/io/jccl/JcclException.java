package io.jccl;

/** Reports a failure of communication, of the operating system or of CUDA. */
public class JcclException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** NCCL's result code. */
  private final int code;

  /**
   * Creates an exception.
   *
   * @param code one of NCCL's result codes, which {@link #code()} lists
   * @param message what happened
   */
  public JcclException(int code, String message) {
    super(message);
    this.code = code;
  }

  /**
   * Returns NCCL's result code ({@code ncclResult_t}) for this failure.
   *
   * @return 1 CUDA error, 2 system error, 3 internal error, 4 invalid argument, 5 invalid usage, 6
   *     remote error or 8 time-out
   */
  public int code() {
    return code;
  }
}
