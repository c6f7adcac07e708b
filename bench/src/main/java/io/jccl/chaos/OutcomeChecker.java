package io.jccl.chaos;

import io.jccl.chaos.EventLog.Line;
import io.jccl.chaos.RankEvent.Kind;
import java.util.List;
import java.util.stream.Stream;

/** Checks a run's event log against the library's guarantees. */
final class OutcomeChecker {
  private OutcomeChecker() {}

  /** Returns one sentence for each guarantee that was violated. */
  static List<String> violations(RunPlan plan, EventLog log) {
    List<String> errors = log.lines().flatMap(line -> describeError(plan, line)).toList();
    if (!errors.isEmpty()) {
      return errors; // the log may be incomplete, so the other checks are skipped
    }
    if (!wasInjectedBeforeAnyTimeout(log)) {
      return List.of("the run failed before its fault; a loaded machine needs a longer TIMEOUT");
    }
    return Stream.concat(
            new ExceptionChecker(plan, log).violations(),
            new RecoveryChecker(plan, log).violations())
        .toList();
  }

  private static boolean wasInjectedBeforeAnyTimeout(EventLog log) {
    return log.lines()
        .map(line -> line.event().kind())
        .takeWhile(kind -> kind != Kind.TIMED_OUT)
        .anyMatch(kind -> kind == Kind.INJECTED);
  }

  /** Describes an event that is an error whatever the fault was. */
  private static Stream<String> describeError(RunPlan plan, Line line) {
    String rank = "rank " + line.rank();
    String text = line.event().text();
    boolean wasKilled =
        plan.kills(line.rank()) && text.equals(String.valueOf(Signal.KILL.exitStatus()));
    return Stream.ofNullable(
        switch (line.event().kind()) {
          case HUNG -> rank + " hangs";
          case WRONG -> rank + " got a wrong result: " + text;
          case THREW -> rank + " threw " + text;
          case LEAKED -> rank + " left behind " + text;
          case EXITED -> wasKilled ? null : rank + " crashed with status " + text;
          case OUTPUT ->
              text.startsWith("Exception in thread") ? rank + " had an uncaught exception" : null;
          default -> null;
        });
  }
}
