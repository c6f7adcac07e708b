package io.jccl.cli.run;

/**
 * How a job handles failed ranks.
 *
 * @param isOn whether the program is expected to continue after a rank fails
 * @param most the maximum number of replacements
 */
public record RestartPolicy(boolean isOn, int most) {
  /** Returns whether the survivors continue without replacements, however many ranks fail. */
  boolean onlyShrinks() {
    return isOn && most == 0;
  }
}
