package io.jccl.cli.run;

/**
 * How a job handles failed ranks.
 *
 * @param isEnabled whether the program is expected to continue after a rank fails
 * @param maxRestarts the maximum number of replacements
 */
public record RestartPolicy(boolean isEnabled, int maxRestarts) {
  /** Returns whether the survivors continue without replacements, however many ranks fail. */
  boolean isShrinkOnly() {
    return isEnabled && maxRestarts == 0;
  }
}
