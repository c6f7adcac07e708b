package io.jccl.trace;

import io.jccl.Counters;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Maintains a rank's {@link Counters}. The calling thread counts calls, the thread that progresses
 * them records the times, and any thread may read.
 *
 * <p>Two clock reads would slow the smallest call by a fifth. So until the counters are first read,
 * only calls that are large or have begun to wait are timed.
 */
public final class CounterRecorder {
  private static final long LARGE_CALL_BYTES = 64 * 1024;

  private final AtomicLong calls = new AtomicLong();
  private final AtomicLong bytes = new AtomicLong();
  private final AtomicLong busyNanos = new AtomicLong();
  private final AtomicLong waitingNanos = new AtomicLong();
  private volatile long minTimedBytes = LARGE_CALL_BYTES;
  private boolean running;
  private boolean waiting;
  private long lastUpdateNanos;

  /** Counts a call that is being made. */
  public void count(long callBytes) {
    add(calls, 1);
    add(bytes, callBytes);
  }

  /** Records the start of a batch of calls with this many bytes in all. */
  public void begin(long batchBytes) {
    if (batchBytes >= minTimedBytes) {
      updateTimes();
    }
  }

  /** Starts a wait, or adds the time since the last update to the wait in progress. */
  public void idle() {
    updateTimes();
    waiting = true;
  }

  /** Ends a wait. The poll that ended it counts as work. */
  public void progressed() {
    waiting = false;
  }

  /** Records that calls have ended, and whether others are still in progress. */
  public void end(boolean workRemains) {
    if (running) {
      waiting = false;
      updateTimes();
      running = workRemains;
    }
  }

  public Counters read() {
    minTimedBytes = 0;
    Duration waited = Duration.ofNanos(waitingNanos.get()); // read first, so it cannot exceed busy
    return new Counters(calls.get(), bytes.get(), Duration.ofNanos(busyNanos.get()), waited);
  }

  private void updateTimes() {
    long now = System.nanoTime();
    if (running) {
      add(busyNanos, now - lastUpdateNanos);
      add(waitingNanos, waiting ? now - lastUpdateNanos : 0);
    }
    running = true;
    lastUpdateNanos = now;
  }

  /** Each counter has one writer at a time, so no atomic instruction is needed. */
  private static void add(AtomicLong counter, long amount) {
    counter.setRelease(counter.getPlain() + amount);
  }
}
