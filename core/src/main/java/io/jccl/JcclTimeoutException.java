package io.jccl;

import java.util.Arrays;
import java.util.List;

/**
 * Nothing moved for as long as {@code JCCL_TIMEOUT}, or the call's own time-out, allows. Result
 * code 8.
 */
public final class JcclTimeoutException extends JcclException {
  private static final long serialVersionUID = 1;

  /** The ranks at fault. */
  private final int[] ranks;

  /**
   * Makes an exception.
   *
   * @param ranks the ranks at fault
   * @param message who was waited for, and in which call
   */
  public JcclTimeoutException(List<Integer> ranks, String message) {
    super(8, message);
    this.ranks = ranks.stream().mapToInt(Integer::intValue).sorted().toArray();
  }

  /**
   * {@return the ranks that have not arrived or do not answer, in ascending order} It is empty if
   * all were waiting, and may end after the first hundred.
   */
  public List<Integer> ranks() {
    return Arrays.stream(ranks).boxed().toList();
  }
}
