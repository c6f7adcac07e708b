package io.jccl.cli;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.cli.Jccl.Result;
import java.io.BufferedReader;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class RunTest {
  /**
   * A script that prints four pids: its own, a child's, that of a child with no environment, and
   * that of an orphan in a new session.
   */
  private static final String PROCESS_TREE_SCRIPT =
      """
      echo $$
      sleep 100 & echo $!
      env -i sleep 100 & echo $!
      (setsid sleep 100 & echo $!)
      """;

  private final List<ProcessHandle> processTree = new ArrayList<>();

  @AfterEach
  void killProcessTree() {
    processTree.forEach(ProcessHandle::destroyForcibly);
  }

  @Test
  void givesEachProcessItsRankAndTheSameSecret() throws Exception {
    Result result = Jccl.run(shell(3, "echo $JCCL_RANK/$JCCL_SIZE $JCCL_SECRET"));
    assertThat(result.status()).isZero();
    assertThat(result.err()).isEmpty();
    String secret = result.out().lines().findFirst().orElseThrow().substring(4);
    assertThat(secret).matches("\\p{XDigit}{64}");
    assertThat(result.out().lines())
        .containsExactlyInAnyOrder("0/3 " + secret, "1/3 " + secret, "2/3 " + secret);
  }

  @Test
  void passesArgumentsUntouched(@TempDir Path folder) throws Exception {
    Path file = Files.writeString(folder.resolve("words"), "expanded");
    List<String> words =
        List.of(
            "-n", "5", "--help", "--", "", "a  b", "$HOME", "*", "\"q\"", "@" + file, "@@x", "--");
    ProcessBuilder command = Jccl.command("run", "-n", "1", "printf", "%s\\n");
    command.command().addAll(words);
    assertThat(Jccl.run(command).out().lines()).isEqualTo(words);
  }

  @Test
  void preservesTheUsersLocaleAndNonAsciiArguments() throws Exception {
    String script =
        """
        LC_ALL=C "$0" run -n 1 sh -c 'echo $LC_ALL $0' "$(printf 'caf\\303\\251')"
        unset LC_ALL
        "$0" run -n 1 sh -c 'echo ${LC_ALL-unset}'
        """;
    Result result = Jccl.run(Jccl.command().command("sh", "-c", script, Jccl.COMMAND));
    assertThat(result.out()).isEqualTo("C café\nunset\n");
  }

  @Test
  void theScriptDoesNotOverwriteTheUsersVariables() throws Exception {
    ProcessBuilder command = shell(1, "echo $root $target $jar");
    command.environment().putAll(Map.of("root", "a", "target", "b", "jar", "c"));
    assertThat(Jccl.run(command).out()).isEqualTo("a b c\n");
  }

  @Test
  void standardInputGoesToRankZero() throws Exception {
    Process launcher = shell(2, "echo $JCCL_RANK:$(cat)").start();
    launcher.getOutputStream().write("text".getBytes(UTF_8));
    assertThat(Jccl.finish(launcher).out().lines()).containsExactlyInAnyOrder("0:text", "1:");
  }

  @Test
  void runsAJavaProgramOnItsOwnJdk(@TempDir Path folder) throws Exception {
    String program =
        """
        import io.jccl.*;
        void main() {
          try (Communicator comm = Communicator.fromEnvironment()) {
            int[] sum = {comm.rank() + 1};
            comm.allReduce(Buffer.of(sum), Buffer.of(sum), ReduceOp.SUM);
            boolean simd = ModuleLayer.boot().findModule("jdk.incubator.vector").isPresent();
            IO.println(sum[0] + " " + simd + " " + getClass().getModule().isNativeAccessEnabled());
          }
        }
        """;
    String source = Files.writeString(folder.resolve("Sum.java"), program).toString();
    String jar = Jccl.run("classpath").out().strip();
    Result result = Jccl.run(Jccl.command("run", "-n", "2", "java", "-cp", jar, source));
    assertThat(result.out()).as(result.err()).isEqualTo("3 true true\n3 true true\n");
  }

  @ParameterizedTest
  @CsvSource({"exit 7, 7", "kill -9 $$, 137"})
  void exitsWithTheFirstFailureAndLetsSurvivorsReport(String failure, int status) throws Exception {
    String script = "[ $JCCL_RANK = 1 ] && " + failure + "; sleep 0.5; echo last words; exit 3";
    Result result = Jccl.run(shell(2, script));
    assertThat(result.status()).isEqualTo(status);
    assertThat(result.err()).contains("rank 1 ", "status " + status).doesNotContain("rank 0");
    assertThat(result.out()).isEqualTo("last words\n");
  }

  @ParameterizedTest
  @EnabledOnOs(OS.LINUX)
  @CsvSource({"TERM, 143", "INT, 130", "KILL, 137"})
  void leavesNoProcessWhenTheLauncherIsSignalled(String signal, int status) throws Exception {
    ProcessBuilder command = shell(2, PROCESS_TREE_SCRIPT + "wait");
    // A build that runs in the background ignores SIGINT, and its children inherit that.
    command.command().addAll(0, List.of("env", "--default-signal=INT"));
    Process launcher = startProcessTree(command, 8);
    new ProcessBuilder("sh", "-c", "kill -" + signal + " " + launcher.pid()).start().waitFor();
    assertThat(launcher.waitFor()).isEqualTo(status);
    assertProcessTreeExits();
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void leavesNoOrphanOfRanksThatSucceed() throws Exception {
    Process launcher = startProcessTree(shell(1, PROCESS_TREE_SCRIPT + "read -r _; exit 0"), 4);
    assertThat(Jccl.finish(launcher).status()).isZero();
    assertThat(processTree).noneMatch(ProcessHandle::isAlive);
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  @Tag("slow")
  void killsSurvivorsThatIgnoreSigterm() throws Exception {
    String script =
        "trap '' TERM\n" + PROCESS_TREE_SCRIPT + "[ $JCCL_RANK = 1 ] && wait; read -r _; exit 5";
    Process launcher = startProcessTree(shell(2, script), 8);
    assertThat(Jccl.finish(launcher).status()).isEqualTo(5);
    assertThat(processTree).noneMatch(ProcessHandle::isAlive);
  }

  private Process startProcessTree(ProcessBuilder command, int processCount) throws IOException {
    Process launcher = command.start();
    BufferedReader pids = launcher.inputReader();
    for (int i = 0; i < processCount; i++) {
      processTree.add(ProcessHandle.of(Long.parseLong(pids.readLine())).orElseThrow());
    }
    return launcher;
  }

  /**
   * Asserts that all the processes exit. A zombie, which has no executable, counts as exited,
   * because a container's init may never reap it.
   */
  private void assertProcessTreeExits() throws InterruptedException {
    for (int attempt = 0;
        attempt < 1000 && processTree.stream().anyMatch(RunTest::isRunning);
        attempt++) {
      Thread.sleep(10);
    }
    assertThat(processTree).noneMatch(RunTest::isRunning);
  }

  private static boolean isRunning(ProcessHandle process) {
    return process.isAlive() && Files.exists(Path.of("/proc/" + process.pid() + "/exe"));
  }

  private static ProcessBuilder shell(int ranks, String script) {
    return Jccl.command("run", "-n", Integer.toString(ranks), "sh", "-c", script);
  }
}
