package io.jccl;

/** Ranks made calls that do not belong together. The message shows the calls. Result code 5. */
public final class MismatchException extends JcclException {
  private static final long serialVersionUID = 1;

  /**
   * Makes an exception.
   *
   * @param message the calls that differ
   */
  public MismatchException(String message) {
    super(5, message);
  }
}
