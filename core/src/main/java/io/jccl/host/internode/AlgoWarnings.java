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

/** Warns on rank 0 when a call does not follow {@code NCCL_ALGO}, once per collective. */
final class AlgoWarnings {
  private final Log log;
  private final String setting;

  // The collectives that have not had their warning yet: those for which the setting excludes some
  // algorithms, and those for which it excludes all.
  private final Set<CallKind> restricted = EnumSet.noneOf(CallKind.class);
  private final Set<CallKind> allExcluded = EnumSet.noneOf(CallKind.class);

  AlgoWarnings(HostContext context) {
    Settings settings = context.settings();
    log = context.log();
    setting = Settings.ALGO.name() + "=" + settings.text(Settings.ALGO).orElse("");
    if (context.peers().rank() == 0) {
      for (CallKind kind : CallKind.values()) {
        List<Algorithm> listed = Planner.listed(settings, kind);
        if (!listed.equals(Algorithm.supporting(kind))) {
          restricted.add(kind);
        }
        if (listed.isEmpty()) {
          allExcluded.add(kind);
        }
      }
    }
  }

  /** Warns if the setting excludes every algorithm of a collective that is about to run. */
  void onPlannedCall(CallKind kind) {
    if (allExcluded.remove(kind)) {
      warn(kind, "it allows none of " + Algorithm.supporting(kind) + ", so any may be chosen");
    }
  }

  /** Warns if the setting restricts a collective that runs as a {@link DeterministicReduction}. */
  void onDeterministicCall(CallKind kind) {
    if (restricted.remove(kind)) {
      warn(
          kind,
          "with JCCL_DETERMINISTIC=1, floats are sent by an allToAll and reduced in rank order");
      Log.warnUserOnce(
          setting + " has no effect on reductions of floats: JCCL_DETERMINISTIC=1 overrides it");
    }
  }

  private void warn(CallKind kind, String reason) {
    log.warn(setting + " is ignored for " + kind + ": " + reason);
  }
}
