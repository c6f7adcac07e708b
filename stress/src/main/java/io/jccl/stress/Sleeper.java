package io.jccl.stress;

import io.jccl.wait.Bell;
import java.util.function.BooleanSupplier;

/**
 * A driver that is about to sleep. It goes as far as its last look for work, and then finds out
 * whether anyone would have woken it, so no verdict depends on a clock.
 */
public final class Sleeper {
  /** What would have become of the sleeper. */
  public enum Fate {
    SAW_WORK,
    WOKEN,
    LOST
  }

  private final Bell bell;
  private boolean rung;

  public Sleeper(Bell bell) {
    this.bell = bell;
    bell.echoTo(() -> rung = true);
  }

  /** Finishes a race in which the other actor makes {@code hasWork} true. */
  public Fate doze(BooleanSupplier hasWork, Race race) {
    bell.arm();
    boolean sawWork = hasWork.getAsBoolean();
    race.finish();
    bell.disarm();
    Fate fate = sawWork ? Fate.SAW_WORK : rung ? Fate.WOKEN : Fate.LOST;
    rung = false;
    return fate;
  }
}
