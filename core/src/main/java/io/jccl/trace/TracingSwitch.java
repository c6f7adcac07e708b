package io.jccl.trace;

import java.lang.invoke.SwitchPoint;

/**
 * Says whether any call of this process may have been traced. Until one is, the JIT treats the
 * answer as the constant false, and removes the tracing hooks behind it. docs/tracing.md gives
 * their remaining cost.
 */
final class TracingSwitch {
  private static final SwitchPoint NOBODY = new SwitchPoint();

  private TracingSwitch() {}

  static boolean hasCome() {
    return NOBODY.hasBeenInvalidated();
  }

  static void admit() {
    if (!hasCome()) {
      SwitchPoint.invalidateAll(new SwitchPoint[] {NOBODY});
    }
  }
}
