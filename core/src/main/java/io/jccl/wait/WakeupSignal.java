package io.jccl.wait;

import io.jccl.os.Futex;
import io.jccl.os.RawMemory;
import java.lang.invoke.VarHandle;

/**
 * The futex word on which a rank's progress engine sleeps, and through which any thread or process
 * wakes it.
 *
 * <p>No wake-up is lost, because both sides store, fence and then load. The sleeper arms the signal
 * and checks for work once more. The waker publishes its work, calls {@link #fence} and signals. So
 * either the sleeper sees the work, or the waker sees the armed signal.
 */
public final class WakeupSignal {
  /** The size of a signal in memory: the futex word, then the sleeper's scratch memory. */
  public static final int BYTES = 8 + Futex.SCRATCH_BYTES;

  private final long address;
  private volatile Runnable callback = () -> {};

  public WakeupSignal(long address) {
    this.address = address;
  }

  /**
   * Sets a callback that also runs when this process wakes the sleeper, for a sleeper that waits
   * elsewhere than on the futex.
   */
  public void setCallback(Runnable callback) {
    this.callback = callback;
    // Link libc now. Such a sleeper's first wake-up may report a failure, and linking delayed that
    // by 130 to 190 ms.
    wakeFutex();
  }

  /** Must come between publishing something and signalling the ranks that may be waiting for it. */
  public static void fence() {
    VarHandle.fullFence();
  }

  /**
   * Wakes the sleeper. If there is none, this costs one load of a cache line that rarely changes.
   */
  public void signal() {
    if (RawMemory.getIntVolatile(address) != 0) {
      disarm();
      wakeFutex();
      callback.run();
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

  /** Sleeps until signalled, for at most {@code nanos}. A virtual thread just parks. */
  public void sleep(long nanos) {
    if (Futex.AVAILABLE && !Thread.currentThread().isVirtual()) {
      Futex.await(address, 1, nanos, address + 8);
    } else {
      Polling.sleep(nanos);
    }
  }
}
