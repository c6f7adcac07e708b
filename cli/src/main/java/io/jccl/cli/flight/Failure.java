package io.jccl.cli.flight;

import java.time.Instant;
import java.util.SortedMap;

/**
 * The exception that made a rank write a record.
 *
 * @param type its class
 * @param blamed the ranks that it names
 */
record Failure(
    int rank, Instant time, String type, SortedMap<Integer, Origin> blamed, String text) {
  boolean isMismatch() {
    return type.equals("MismatchException");
  }

  boolean isTimeout() {
    return type.equals("JcclTimeoutException");
  }

  /** Whether it only reports that another rank died, left or failed. */
  boolean isSecondHand() {
    return type.equals("RankFailedException");
  }

  /** Whether it began with this rank, as an abort or an error of the system does. */
  boolean isOwn() {
    return !isMismatch() && !isTimeout() && !isSecondHand();
  }

  @Override
  public String toString() {
    return type + (text.isEmpty() ? "" : ": " + text);
  }
}
