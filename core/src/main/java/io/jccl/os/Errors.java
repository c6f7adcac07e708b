package io.jccl.os;

import io.jccl.JcclException;

/** Exceptions by the name of their NCCL result code, for the codes that have no subclass. */
public final class Errors {
  private Errors() {}

  public static JcclException cuda(String message) {
    return new JcclException(1, message);
  }

  public static JcclException system(String message) {
    return new JcclException(2, message);
  }

  public static JcclException internal(String message, Throwable cause) {
    return withCause(new JcclException(3, message), cause);
  }

  public static JcclException usage(String message) {
    return new JcclException(5, message);
  }

  public static JcclException withCause(JcclException exception, Throwable cause) {
    exception.initCause(cause);
    return exception;
  }
}
