package io.jccl.wait;

import io.jccl.os.Futex;
import io.jccl.os.RawMemory;
import java.lang.invoke.VarHandle;

/**
 * The word on which a rank's driver sleeps, and by which anyone wakes it.
 *
 * <p>No wake-up is lost, because both sides store, fence and then load. The sleeper arms the bell
 * and looks for work once more. The waker publishes its work, calls {@link #fence} and rings. So
 * either the sleeper sees the work, or the waker sees the armed bell.
 */
public final class WakeupSignal {
  /** The bytes of a bell: the word, then the sleeper's scratch memory. */
  public static final int BYTES = 8 + Futex.SCRATCH_BYTES;

  private final long address;
  private volatile Runnable echo = () -> {};

  public WakeupSignal(long address) {
    this.address = address;
  }

  /** Has each ring from this process also run {@code echo}, for a sleeper that waits elsewhere. */
  public void echoTo(Runnable echo) {
    this.echo = echo;
    // Such a sleeper's first ring may be a failure's, which linking libc held up for 130 to 190 ms.
    wakeFutex();
  }

  /** Stands between publishing something and ringing the bells of those who may wait for it. */
  public static void fence() {
    VarHandle.fullFence();
  }

  /** Wakes the sleeper. Costs one load, of a line that rarely changes, if there is none. */
  public void ring() {
    if (RawMemory.getIntVolatile(address) != 0) {
      disarm();
      wakeFutex();
      echo.run();
    }
  }

  private void wakeFutex() {
    if (Futex.AVAILABLE) {
      Futex.wake(address);
    }
  }

  public void arm() {
    RawMemory.setIntVolatile(address, 1);
    fence();
  }

  public void disarm() {
    RawMemory.setIntVolatile(address, 0);
  }

  /** Sleeps until the bell rings, or at most {@code nanos}. A virtual thread just parks. */
  public void sleep(long nanos) {
    if (Futex.AVAILABLE && !Thread.currentThread().isVirtual()) {
      Futex.await(address, 1, nanos, address + 8);
    } else {
      Polling.sleep(nanos);
    }
  }
}
