package io.jccl.trace;

import io.jccl.Counters;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Keeps a rank's {@link Counters}. The rank's user counts, the thread that drives it keeps the
 * time, and anyone reads.
 *
 * <p>Two readings of the clock would slow the smallest call by a fifth. So the clock only runs for
 * a call that is long or has begun to wait, until somebody shows interest by reading the counters.
 */
public final class CounterRecorder {
  private static final long LONG_CALL_BYTES = 64 * 1024;

  private final AtomicLong calls = new AtomicLong();
  private final AtomicLong bytes = new AtomicLong();
  private final AtomicLong busyNanos = new AtomicLong();
  private final AtomicLong waitingNanos = new AtomicLong();
  private volatile long fewestBytesTimed = LONG_CALL_BYTES;
  private boolean running;
  private boolean waiting;
  private long lastLap;

  /** Counts a call that is being made. */
  public void count(long callBytes) {
    add(calls, 1);
    add(bytes, callBytes);
  }

  /** Notes that calls with so many bytes in all get under way. */
  public void begin(long batchBytes) {
    if (batchBytes >= fewestBytesTimed) {
      lap();
    }
  }

  /** Notes that nothing has moved since the last such note, or that a wait begins. */
  public void idle() {
    lap();
    waiting = true;
  }

  /** Ends a wait. The poll that ended it counts as work. */
  public void moved() {
    waiting = false;
  }

  /** Notes that calls have ended, and whether others are still under way. */
  public void end(boolean workRemains) {
    if (running) {
      waiting = false;
      lap();
      running = workRemains;
    }
  }

  public Counters read() {
    fewestBytesTimed = 0;
    Duration waited = Duration.ofNanos(waitingNanos.get()); // first, so that it is not the greater
    return new Counters(calls.get(), bytes.get(), Duration.ofNanos(busyNanos.get()), waited);
  }

  private void lap() {
    long now = System.nanoTime();
    if (running) {
      add(busyNanos, now - lastLap);
      add(waitingNanos, waiting ? now - lastLap : 0);
    }
    running = true;
    lastLap = now;
  }

  /** Each counter has one writer at a time, which needs no atomic instruction. */
  private static void add(AtomicLong counter, long amount) {
    counter.setRelease(counter.getPlain() + amount);
  }
}
