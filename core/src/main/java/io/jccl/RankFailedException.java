package io.jccl;

import java.util.Arrays;
import java.util.List;

/**
 * Thrown when another rank dies, aborts, fails or leaves while this rank needs it, or when this
 * rank's own machine is cut off from the others. The result code is 6.
 */
public final class RankFailedException extends JcclException {
  private static final long serialVersionUID = 1;

  /** The ranks at fault. */
  private final int[] ranks;

  /**
   * Creates an exception.
   *
   * @param ranks the ranks at fault
   * @param message what happened
   */
  public RankFailedException(List<Integer> ranks, String message) {
    super(6, message);
    this.ranks = ranks.stream().mapToInt(Integer::intValue).sorted().toArray();
  }

  /** {@return the ranks at fault, in ascending order} */
  public List<Integer> ranks() {
    return Arrays.stream(ranks).boxed().toList();
  }
}
