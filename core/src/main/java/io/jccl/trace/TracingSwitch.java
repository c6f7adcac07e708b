package io.jccl.trace;

import java.lang.invoke.SwitchPoint;

/**
 * Whether any call of this process may have been traced. Until then the JIT folds the question, and
 * with it the hooks behind it. docs/tracing.md has what is left of their cost.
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
