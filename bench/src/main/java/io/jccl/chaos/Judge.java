package io.jccl.chaos;

import io.jccl.chaos.Event.Kind;
import io.jccl.chaos.Transcript.Line;
import java.util.List;
import java.util.stream.Stream;

/** Holds a run's transcript against what the library promises. */
final class Judge {
  private Judge() {}

  /** One sentence for each promise that was broken. */
  static List<String> complaints(Plan plan, Transcript transcript) {
    List<String> accidents = transcript.lines().flatMap(line -> accident(plan, line)).toList();
    if (!accidents.isEmpty()) {
      return accidents; // the rest may be cut short
    }
    if (!wasStruckInTime(transcript)) {
      return List.of("the run failed before its fault; a loaded machine needs a longer TIMEOUT");
    }
    return Stream.concat(
            new Blame(plan, transcript).complaints(), new Recovery(plan, transcript).complaints())
        .toList();
  }

  private static boolean wasStruckInTime(Transcript transcript) {
    return transcript
        .lines()
        .map(line -> line.event().kind())
        .takeWhile(kind -> kind != Kind.TIMED_OUT)
        .anyMatch(kind -> kind == Kind.STRUCK);
  }

  /** What is wrong whatever the fault was. */
  private static Stream<String> accident(Plan plan, Line line) {
    String rank = "rank " + line.rank();
    String text = line.event().text();
    boolean wasKilled =
        plan.kills(line.rank()) && text.equals(String.valueOf(Signal.KILL.exitStatus()));
    return Stream.ofNullable(
        switch (line.event().kind()) {
          case HUNG -> rank + " hangs";
          case WRONG -> rank + " got a wrong result: " + text;
          case BROKE -> rank + " threw " + text;
          case LEAKED -> rank + " left behind " + text;
          case EXITED -> wasKilled ? null : rank + " crashed with status " + text;
          case OUTPUT -> text.startsWith("Exception in thread") ? rank + " lost a thread" : null;
          default -> null;
        });
  }
}
