package io.jccl.chaos;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.chaos.Fault.Kind;
import io.jccl.chaos.Fault.Phase;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * The checker passes a correct run, and fails it for any single error. Rank 2 is always the victim.
 */
class OutcomeCheckerTest {
  private static final String SURVIVORS =
      """
      0 @SHRINKING (world) [] .
      1 @SHRINKING (world) [] .
      0 @SHRUNK (shrunk 1) [0 1] after calls [4, 5]
      1 @SHRUNK (shrunk 1) [0 1] after calls [4, 5]
      0 @RECOVERED (shrunk 1) [0 1] .
      1 @RECOVERED (shrunk 1) [0 1] .
      """;

  private static final String KILL =
      """
      2 @INJECTED () [] KILL
      2 @EXITED () [] 137
      0 @RANK_FAILED (world) [2] died
      1 @RANK_FAILED (world) [2] died
      """
          + SURVIVORS;

  private static final String TIMEOUT =
      """
      2 @INJECTED () [] .
      0 @TIMED_OUT (world) [2] late
      1 @TIMED_OUT (world) [2] late
      2 @SHRINKING (world) [] .
      2 @SHRINK_FAILED (world) [] left out
      """
          + SURVIVORS;

  @Test
  void correctRunsPass() {
    assertThat(check(Kind.KILL, KILL)).isEmpty();
    assertThat(check(Kind.STOP, TIMEOUT)).isEmpty();
    assertThat(check(Kind.PARTITION, TIMEOUT)).isEmpty();
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          1 @HUNG () [] .                      | rank 1 hangs
          1 @WRONG () [] element 3             | rank 1 got a wrong result
          1 @THREW () [] NullPointerException  | rank 1 threw
          1 @LEAKED () [] thread jccl-root     | rank 1 left behind
          1 Exception in thread "jccl-control" | rank 1 had an uncaught exception
          1 @EXITED () [] 137                  | rank 1 crashed
          2 @EXITED () [] 134                  | rank 2 crashed
          1 @RANK_FAILED (world) [0] died      | rank 1 got a wrong diagnosis
          1 @RANK_FAILED (world) [0 2] died    | rank 1 got a wrong diagnosis
          1 @RANK_FAILED (world) [] died       | rank 1 got a wrong diagnosis
          1 @RANK_FAILED (shrunk 1) [0] died   | rank 1 got a wrong diagnosis
          1 @TIMED_OUT (world) [2] late        | rank 1 got a wrong diagnosis
          1 @MISMATCH (world) [] differ        | rank 1 got a wrong diagnosis
          1 @ERROR (world) [] broken pipe      | rank 1 got a wrong diagnosis
          2 @SHRUNK (shrunk 1) [0 1 2] after   | the survivors disagree
          """)
  void oneBadEventFailsARunWithAKill(String line, String violation) {
    assertThat(check(Kind.KILL, KILL + line)).singleElement().asString().startsWith(violation);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          STOP      | 1 @TIMED_OUT (world) [0 2] late | rank 1 got a wrong diagnosis
          STOP      | 2 @TIMED_OUT (world) [0] late   | rank 2 got a wrong diagnosis
          STOP      | 1 @RANK_FAILED (world) [2] died | rank 1 got a wrong diagnosis
          PARTITION | 1 @TIMED_OUT (world) [0] late   | rank 1 got a wrong diagnosis
          PARTITION | 2 @RECOVERED (shrunk 1) [2] .   | rank 2 went on with a minority
          PARTITION | 2 @SHRUNK (shrunk 1) [2] after  | the survivors disagree
          """)
  void oneBadEventFailsARunWithATimeout(Kind fault, String line, String violation) {
    assertThat(check(fault, TIMEOUT + line)).singleElement().asString().startsWith(violation);
  }

  @Test
  void resetIsBlamedOnTheOtherSide() {
    String run = TIMEOUT.replace("TIMED_OUT", "RANK_FAILED");
    assertThat(check(Kind.RESET, run)).isEmpty();
    assertThat(check(Kind.RESET, run + "1 @RANK_FAILED (world) [0] died")).hasSize(1);
  }

  @Test
  void refusedCallIsBlamedOnItsRank() {
    String run = "2 @INJECTED () [] .\n0 @MISMATCH (world) [] rank 2 skipped a call\n" + SURVIVORS;
    assertThat(check(Kind.REFUSAL, run)).isEmpty();
    assertThat(check(Kind.REFUSAL, run.replace("rank 2", "rank 1"))).hasSize(1);
  }

  @Test
  void everySurvivorMustRecover() {
    assertThat(check(Kind.KILL, KILL.replace("1 @RECOVERED", "1 @SHRINK_FAILED")))
        .containsExactly("rank 1 should have gone on with [0, 1], not []");
  }

  @Test
  void timeOutMustFollowTheFault() {
    assertThat(check(Kind.STOP, "0 @TIMED_OUT (world) [2] late\n" + TIMEOUT))
        .singleElement()
        .asString()
        .startsWith("the run failed before its fault");
  }

  @Test
  void rankThatFailedInAnotherCommunicatorMayBeNamed() {
    String run =
        KILL.replace("0 @RANK_FAILED (world) [2]", "0 @RANK_FAILED (color 1) [2]")
            .replace("1 @RANK_FAILED (world) [2]", "1 @RANK_FAILED (world) [0]");
    assertThat(check(Kind.KILL, run)).isEmpty();
  }

  private static List<String> check(Kind kind, String run) {
    Fault fault = new Fault(kind, 2, Phase.CALL, 0, 0);
    EventLog log = new EventLog();
    run.lines()
        .map(line -> new EventLog.Line(0, line.charAt(0) - '0', RankEvent.parse(line.substring(2))))
        .forEach(log::add);
    return OutcomeChecker.violations(
        new RunPlan(0, "aab", 0, fault, new RunPlan.FollowUp.None(), MemoryKind.HOST), log);
  }
}
