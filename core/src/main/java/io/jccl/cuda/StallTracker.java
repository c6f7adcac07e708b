package io.jccl.cuda;

import io.jccl.health.WaitProbe;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** What the watchdog knows of one lane's present wait. Others only ask whom it awaits. */
final class StallTracker {
  /**
   * What a kernel has reported may be old: its peer may have done its part and left since. So it
   * must report this often, while the trouble lasts.
   */
  private static final int LOOKS_TO_CONVICT = 3;

  final WaitProbe probe;
  private @Nullable GpuStall stall;
  private long since;
  private long lastLook;
  private int looks;
  private volatile List<Integer> awaited = List.of();

  StallTracker(WaitProbe probe) {
    this.probe = probe;
  }

  /** Notes a wait, or with null that there is none. Returns how long it has lasted. */
  long observe(@Nullable GpuStall seen, List<Integer> peers) {
    long now = System.nanoTime();
    if (seen == null || !seen.equals(stall)) {
      stall = seen;
      since = now;
      looks = 0;
      probe.end();
    }
    awaited = peers;
    return now - since;
  }

  /** Notes that there is trouble, at a time when the kernel has last looked at {@code looked}. */
  boolean convicts(long looked) {
    looks += looked != lastLook ? 1 : 0;
    lastLook = looked;
    return looks >= LOOKS_TO_CONVICT;
  }

  List<Integer> awaited() {
    return awaited;
  }
}
