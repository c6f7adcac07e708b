package io.jccl;

/**
 * Thrown when ranks make calls that do not match. The message shows the calls. The result code is
 * 5.
 */
public final class MismatchException extends JcclException {
  private static final long serialVersionUID = 1;

  /**
   * Creates an exception.
   *
   * @param message a description of the calls that differ
   */
  public MismatchException(String message) {
    super(5, message);
  }
}
