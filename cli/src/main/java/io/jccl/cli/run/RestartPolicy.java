package io.jccl.cli.run;

/**
 * What a job does about ranks that fail.
 *
 * @param isOn whether the program is meant to go on without them
 * @param most how many are replaced
 */
public record RestartPolicy(boolean isOn, int most) {
  /** Whether the survivors go on by themselves, however many ranks fail. */
  boolean onlyShrinks() {
    return isOn && most == 0;
  }
}
