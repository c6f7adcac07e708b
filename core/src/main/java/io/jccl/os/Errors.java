package io.jccl.os;

import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.RankFailedException;
import java.io.IOException;
import java.util.List;

/** Creates exceptions for the NCCL result codes that have no subclass, and for common failures. */
public final class Errors {
  static final String DESCRIPTOR_ADVICE = "; raise the limit with ulimit -n";

  private static final String ABORTED = "the communicator was aborted";

  private Errors() {}

  public static JcclException cuda(String message) {
    return new JcclException(1, message);
  }

  public static JcclException system(String message) {
    return new JcclException(2, message);
  }

  /** Returns the error "cannot {@code purpose}", with the reason that the system gave. */
  public static JcclException system(String purpose, IOException cause) {
    String advice = lacksDescriptors(cause) ? DESCRIPTOR_ADVICE : "";
    return withCause(system("cannot " + purpose + " (" + cause.getMessage() + ")" + advice), cause);
  }

  /**
   * Returns whether an error means that no descriptor is free. Java exposes only the error's text.
   */
  public static boolean lacksDescriptors(IOException error) {
    return String.valueOf(error.getMessage()).contains("Too many open files");
  }

  public static JcclException aborted() {
    return usage(ABORTED);
  }

  /** Returns the error for a wait that a thread's interrupt ended. */
  public static JcclException interrupted() {
    return usage("the thread was interrupted, which aborts the communicator");
  }

  /** Returns whether a rank failed because its own program aborted it. */
  public static boolean isAbort(JcclException failure) {
    return ABORTED.equals(failure.getMessage());
  }

  public static JcclException claimedTwice(int rank) {
    return usage("two callers claim rank " + rank + " with the same id; each needs its own rank");
  }

  public static RankFailedException diedDuringInit(int rank, String who, List<Integer> missing) {
    return new RankFailedException(
        List.of(rank),
        who
            + " died during init"
            + (missing.isEmpty() ? "" : ", while ranks " + missing + " were missing"));
  }

  public static JcclException internal(String message) {
    return new JcclException(3, message);
  }

  public static JcclException internal(String message, Throwable cause) {
    return withCause(internal(message), cause);
  }

  public static JcclException usage(String message) {
    return new JcclException(5, message);
  }

  public static JcclException remote(String message) {
    return new JcclException(6, message);
  }

  /** Returns whether the cause is another rank that has failed or is late. */
  public static boolean isRemote(JcclException exception) {
    return exception.code() == 6 || exception instanceof JcclTimeoutException;
  }

  public static JcclException withCause(JcclException exception, Throwable cause) {
    exception.initCause(cause);
    return exception;
  }
}
