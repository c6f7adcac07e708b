package io.jccl.stress;

import io.jccl.wait.WakeupSignal;
import java.util.function.BooleanSupplier;

/**
 * A driver that is about to sleep. It goes as far as its last look for work, and then finds out
 * whether anyone would have woken it, so no verdict depends on a clock.
 */
public final class SleepProbe {
  /** What would have become of the sleeper. */
  public enum Fate {
    SAW_WORK,
    WOKEN,
    LOST
  }

  private final WakeupSignal wakeup;
  private boolean rung;

  public SleepProbe(WakeupSignal wakeup) {
    this.wakeup = wakeup;
    wakeup.echoTo(() -> rung = true);
  }

  /** Finishes a race in which the other actor makes {@code hasWork} true. */
  public Fate doze(BooleanSupplier hasWork, ActorAligner aligner) {
    wakeup.arm();
    boolean sawWork = hasWork.getAsBoolean();
    aligner.finish();
    wakeup.disarm();
    Fate fate = sawWork ? Fate.SAW_WORK : rung ? Fate.WOKEN : Fate.LOST;
    rung = false;
    return fate;
  }
}
