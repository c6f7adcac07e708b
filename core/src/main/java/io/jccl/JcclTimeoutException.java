package io.jccl;

import java.util.Arrays;
import java.util.List;

/**
 * Thrown when a call has made no progress for as long as {@code JCCL_TIMEOUT}, or the call's own
 * time-out, allows. Its result code is 8.
 */
public final class JcclTimeoutException extends JcclException {
  private static final long serialVersionUID = 1;

  /** The ranks at fault. */
  private final int[] ranks;

  /**
   * Creates an exception.
   *
   * @param ranks the ranks at fault
   * @param message which ranks were awaited, and in which call
   */
  public JcclTimeoutException(List<Integer> ranks, String message) {
    super(8, message);
    this.ranks = ranks.stream().mapToInt(Integer::intValue).sorted().toArray();
  }

  /**
   * {@return the ranks that have not made the call or do not answer, in ascending order} The list
   * is empty if all ranks were waiting, and may be cut off after the first hundred ranks.
   */
  public List<Integer> ranks() {
    return Arrays.stream(ranks).boxed().toList();
  }
}
