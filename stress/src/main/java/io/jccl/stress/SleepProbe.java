package io.jccl.stress;

import io.jccl.wait.WakeupSignal;
import java.util.function.BooleanSupplier;

/**
 * Imitates a progress engine that is about to sleep. It arms the signal and checks for work once
 * more. Then, instead of sleeping, it tests whether it was signalled, so no result depends on a
 * clock.
 */
public final class SleepProbe {
  /** What would have happened to the sleeper. */
  public enum SleepOutcome {
    SAW_WORK,
    WOKEN,
    LOST
  }

  private final WakeupSignal wakeup;
  private boolean signalled;

  public SleepProbe(WakeupSignal wakeup) {
    this.wakeup = wakeup;
    wakeup.setCallback(() -> signalled = true);
  }

  /** Runs the sleeper's side of a race in which the other actor makes {@code hasWork} true. */
  public SleepOutcome trySleep(BooleanSupplier hasWork, ActorAligner aligner) {
    wakeup.arm();
    boolean sawWork = hasWork.getAsBoolean();
    aligner.finish();
    wakeup.disarm();
    SleepOutcome outcome =
        sawWork ? SleepOutcome.SAW_WORK : signalled ? SleepOutcome.WOKEN : SleepOutcome.LOST;
    signalled = false;
    return outcome;
  }
}
