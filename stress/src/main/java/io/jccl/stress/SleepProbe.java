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

  /** Runs the sleeper's side of a race in which the other actor makes {@code hasWork} true. */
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
