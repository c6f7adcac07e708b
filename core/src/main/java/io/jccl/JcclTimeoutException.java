package io.jccl;

/** Nothing moved for as long as {@code JCCL_TIMEOUT} allows. Result code 8. */
public final class JcclTimeoutException extends JcclException {
  private static final long serialVersionUID = 1;

  /**
   * Makes an exception.
   *
   * @param message who was waited for, and in which call
   */
  public JcclTimeoutException(String message) {
    super(8, message);
  }
}
