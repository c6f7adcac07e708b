package io.jccl.cli;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.RankFailedException;
import io.jccl.ReduceOp;
import io.jccl.cli.Jccl.Result;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

/**
 * Tests {@code jccl run} when ranks die. Each run also waits for every process that keeps its
 * output open, so a leaked process is noticed.
 */
@EnabledOnOs(OS.LINUX)
@Tag("slow")
class RestartTest {
  @Test
  void withoutRestartASurvivorPrintsWhoDied() throws Exception {
    Result result = Jccl.run(java("run -n 2", NonRecoveringJob.class));
    assertThat(result.status()).isEqualTo(137);
    assertThat(result.err())
        .contains("jccl run: rank 1 (pid ")
        .containsPattern("RankFailedException: .*rank 1 \\(pid ");
  }

  @Test
  void replacesRankZeroAndAnotherAtOnceOverTcp() throws Exception {
    ProcessBuilder command = java("run -n 3 --restart", RecoveringJob.class);
    command.environment().put("NCCL_SHM_DISABLE", "1");
    Result result = Jccl.run(command);
    assertThat(result.status()).as(result.err()).isZero();
    assertThat(result.out().lines()).containsExactly("2 replaced", "2 replaced", "2 replaced");
    assertThat(result.err()).contains("starts as replacement 2 of at most 10");
  }

  @Test
  void aRankThatKeepsCrashingEndsTheJobWithTheFirstStatus() throws Exception {
    String script = "[ $JCCL_RANK = 0 ] && exec sleep 200; exit $((7 + ${JCCL_REPLACEMENT:-0}))";
    Result result = Jccl.run(shell("run -n 2 --restart --max-restarts 2", script));
    assertThat(result.status()).isEqualTo(7);
    assertThat(result.err()).contains("replacement 2 of", "status 9").doesNotContain("status 10");
  }

  @Test
  void aReplacementThatIsNeverAdmittedIsTerminatedAndTheJobFails(@TempDir Path folder)
      throws Exception {
    String script =
        """
        [ "$JCCL_REPLACEMENT" ] && touch started && exec sleep 200
        [ $JCCL_RANK = 1 ] && exit 7
        until [ -e started ]; do sleep 0.01; done
        """;
    Result result = Jccl.run(shell("run -n 2 --restart", script).directory(folder.toFile()));
    assertThat(result.status()).as(result.err()).isEqualTo(7);
  }

  @Test
  void aReplacementThatSucceedsWithoutJoiningDoesNotClearTheFailure(@TempDir Path folder)
      throws Exception {
    String script =
        """
        [ "$JCCL_REPLACEMENT" ] && echo $$ > pid && exit 0
        [ $JCCL_RANK = 1 ] && exit 7
        until [ -s pid ] && [ ! -e /proc/"$(cat pid)" ]; do sleep 0.01; done
        sleep 0.1
        """;
    Result result = Jccl.run(shell("run -n 2 --restart", script).directory(folder.toFile()));
    assertThat(result.status()).as(result.err()).isEqualTo(7);
  }

  @Test
  void aStoppedRankIsKilledOnceTheOthersHaveExited() throws Exception {
    String script = "[ $JCCL_RANK = 0 ] || kill -STOP $$";
    Result result = Jccl.run(shell("run -n 2 --restart", script));
    assertThat(result.status()).as(result.err()).isZero();
    assertThat(result.err())
        .contains("only stopped ranks are left")
        .containsPattern("rank 1 .* was stopped");
  }

  @Test
  void withZeroRestartsTheSurvivorsDecideTheExitStatus(@TempDir Path folder) throws Exception {
    String script =
        """
        [ $JCCL_RANK = 1 ] && echo $$ > pid && exit 7
        until [ -s pid ] && [ ! -e /proc/"$(cat pid)" ]; do sleep 0.01; done
        sleep 0.3
        """;
    String arguments = "run -n 2 --restart --max-restarts 0";
    Result result = Jccl.run(shell(arguments, script).directory(folder.toFile()));
    assertThat(result.status()).as(result.err()).isZero();
    assertThat(result.err()).contains("status 7").doesNotContain("replacement");
    assertThat(Jccl.run(shell(arguments, "exit 7")).status()).isEqualTo(7);
  }

  private static ProcessBuilder shell(String arguments, String script) {
    ProcessBuilder command = Jccl.line(arguments);
    command.command().addAll(List.of("sh", "-c", script));
    return command;
  }

  private static ProcessBuilder java(String arguments, Class<?> program) {
    ProcessBuilder command = Jccl.line(arguments + " java -XX:TieredStopAtLevel=1 -cp");
    command.command().addAll(List.of(System.getProperty("java.class.path"), program.getName()));
    return command;
  }

  private static void killSelf() throws IOException, InterruptedException {
    new ProcessBuilder("sh", "-c", "kill -9 $PPID").start();
    Thread.sleep(Long.MAX_VALUE);
  }

  /** A job in which rank 1 dies, and rank 0 does not handle the failure. */
  static final class NonRecoveringJob {
    private NonRecoveringJob() {}

    static void main() throws Exception {
      try (Communicator comm = Communicator.fromEnvironment()) {
        comm.barrier();
        if (comm.rank() == 1) {
          killSelf();
        }
        comm.barrier();
      }
    }
  }

  /** A job in which ranks 0 and 1 die. It finishes once both replacements have joined. */
  static final class RecoveringJob {
    private static final boolean IS_REPLACEMENT = System.getenv("JCCL_REPLACEMENT") != null;

    private RecoveringJob() {}

    static void main() throws Exception {
      Communicator comm = Communicator.fromEnvironment();
      if (!IS_REPLACEMENT && comm.rank() < 2) {
        killSelf();
      }
      while (comm != null) {
        try (Communicator current = comm) {
          comm = work(current);
        }
      }
    }

    private static Communicator work(Communicator comm) throws InterruptedException {
      try {
        while (true) {
          int[] replaced = {IS_REPLACEMENT ? 1 : 0};
          comm.allReduce(Buffer.of(replaced), Buffer.of(replaced), ReduceOp.SUM);
          if (comm.size() == 3) {
            System.out.println(replaced[0] + " replaced");
            return null;
          }
          Communicator grown = comm.admitReplacements();
          if (grown != null) {
            return grown;
          }
          Thread.sleep(10);
        }
      } catch (RankFailedException e) {
        return comm.shrink();
      }
    }
  }
}
