package io.jccl.cuda;

import io.jccl.health.WaitProbe;
import io.jccl.wait.MonotonicClock;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Holds the watchdog's state for the current wait of one call queue. Other threads only ask which
 * ranks the queue waits for.
 */
final class StallTracker {
  /**
   * A kernel's report may be stale: its peer may have done its part and left since then. So a stall
   * counts as a failure only after this many reports while the cause persists.
   */
  private static final int REPORTS_TO_CONFIRM = 3;

  final WaitProbe probe;
  private @Nullable GpuStall stall;
  private long since;
  private long lastStalledAt;
  private long networkProgress;
  private long quietSince;
  private int reports;
  private volatile List<Integer> awaited = List.of();

  StallTracker(WaitProbe probe) {
    this.probe = probe;
  }

  /**
   * Records the current wait, or with null that there is none. Returns how many nanoseconds the
   * wait has lasted.
   */
  long observe(@Nullable GpuStall seen, List<Integer> peers) {
    long now = MonotonicClock.nanoTime();
    if (seen == null || !seen.equals(stall)) {
      stall = seen;
      since = now;
      quietSince = now;
      reports = 0;
      probe.end();
    }
    awaited = peers;
    return now - since;
  }

  /**
   * Returns for how many nanoseconds of the current wait a count of the network's progress has not
   * changed. A change restarts the probe, since a message that is still moving is no stall.
   */
  long quietNanos(long progress) {
    long now = MonotonicClock.nanoTime();
    if (progress != networkProgress) {
      networkProgress = progress;
      quietSince = now;
      probe.end();
    }
    return now - quietSince;
  }

  /**
   * Counts the kernel's report from {@code stalledAt}, if it is new, while there is cause for a
   * failure. Returns whether enough reports have confirmed the stall.
   */
  boolean confirmsStall(long stalledAt) {
    reports += stalledAt != lastStalledAt ? 1 : 0;
    lastStalledAt = stalledAt;
    return reports >= REPORTS_TO_CONFIRM;
  }

  List<Integer> awaited() {
    return awaited;
  }
}
