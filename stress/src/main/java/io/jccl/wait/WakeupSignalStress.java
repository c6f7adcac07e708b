package io.jccl.wait;

import static org.openjdk.jcstress.annotations.Expect.ACCEPTABLE;
import static org.openjdk.jcstress.annotations.Expect.FORBIDDEN;

import io.jccl.os.RawMemory;
import io.jccl.stress.ActorAligner;
import io.jccl.stress.SleepProbe;
import java.lang.foreign.Arena;
import org.openjdk.jcstress.annotations.Actor;
import org.openjdk.jcstress.annotations.JCStressTest;
import org.openjdk.jcstress.annotations.Outcome;
import org.openjdk.jcstress.annotations.State;
import org.openjdk.jcstress.infra.results.L_Result;

/** Checks that either the sleeper sees the work, or the waker sees the armed signal. */
@JCStressTest
@Outcome(id = "SAW_WORK|WOKEN", expect = ACCEPTABLE)
@Outcome(expect = FORBIDDEN, desc = "A wake-up was lost.")
@State
public class WakeupSignalStress {
  private static final long WORK = Arena.global().allocate(128, 128).address();
  private static final WakeupSignal WAKEUP =
      new WakeupSignal(Arena.global().allocate(WakeupSignal.BYTES, 128).address());
  private static final SleepProbe SLEEPER = new SleepProbe(WAKEUP);

  private final ActorAligner aligner = new ActorAligner();

  @Actor
  public void waker() {
    aligner.start();
    RawMemory.setRelease(WORK, 1);
    WakeupSignal.fence();
    WAKEUP.signal();
    aligner.finish();
  }

  @Actor
  public void sleeper(L_Result result) {
    aligner.start();
    result.r1 = SLEEPER.trySleep(() -> RawMemory.getAcquire(WORK) == 1, aligner);
    RawMemory.set(WORK, 0);
  }
}
