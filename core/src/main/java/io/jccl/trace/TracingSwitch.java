package io.jccl.trace;

import java.lang.invoke.SwitchPoint;

/**
 * Says whether any call of this process may have been traced. Until one is, the JIT treats the
 * answer as the constant false, and removes the tracing hooks behind it. docs/tracing.md gives
 * their remaining cost.
 */
final class TracingSwitch {
  private static final SwitchPoint NEVER_TRACED = new SwitchPoint();

  private TracingSwitch() {}

  static boolean isEnabled() {
    return NEVER_TRACED.hasBeenInvalidated();
  }

  static void enable() {
    if (!isEnabled()) {
      SwitchPoint.invalidateAll(new SwitchPoint[] {NEVER_TRACED});
    }
  }
}
