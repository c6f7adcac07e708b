package io.jccl.host.internode;

import io.jccl.call.CallKind;
import io.jccl.host.HostContext;
import io.jccl.plan.Planner;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.util.EnumSet;
import java.util.List;
import java.util.Set;

/** Has rank 0 warn when a call does not follow {@code NCCL_ALGO}, once for each collective. */
final class AlgoWarnings {
  private final Log log;
  private final String setting;

  // The collectives that are still to be warned of.
  private final Set<CallKind> limited = EnumSet.noneOf(CallKind.class);
  private final Set<CallKind> leftNothing = EnumSet.noneOf(CallKind.class);

  AlgoWarnings(HostContext context) {
    Settings settings = context.settings();
    log = context.log();
    setting = Settings.ALGO.name() + "=" + settings.text(Settings.ALGO).orElse("");
    if (context.peers().rank() == 0) {
      for (CallKind kind : CallKind.values()) {
        List<Algorithm> listed = Planner.listed(settings, kind);
        if (!listed.equals(Algorithm.serving(kind))) {
          limited.add(kind);
        }
        if (listed.isEmpty()) {
          leftNothing.add(kind);
        }
      }
    }
  }

  /** Notes a call that runs one of its collective's own algorithms. */
  void planned(CallKind kind) {
    if (leftNothing.remove(kind)) {
      warn(kind, "it allows none of " + Algorithm.serving(kind) + ", so any may be chosen");
    }
  }

  /** Notes a call that runs as an {@link DeterministicReduction}. */
  void ordered(CallKind kind) {
    if (limited.remove(kind)) {
      warn(
          kind, "with JCCL_DETERMINISTIC=1, floats go by an allToAll and are folded in rank order");
      Log.advise(
          setting + " has no effect on reductions of floats: JCCL_DETERMINISTIC=1 decides those");
    }
  }

  private void warn(CallKind kind, String reason) {
    log.warn(setting + " is ignored for " + kind + ": " + reason);
  }
}
