package io.jccl.nccl;

import static io.jccl.nccl.Programs.JCCL;
import static io.jccl.nccl.Programs.ROOT;
import static io.jccl.nccl.Programs.SCENARIOS;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.nccl.Programs.Result;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Checks that signals, forks and exits of C and Python programs behave as they would without a JVM.
 */
@EnabledOnOs(OS.LINUX)
@Tag("slow")
class HostProcessTest {
  private static final String PYTHON =
      ROOT.resolve("nccl/src/test/python/host_process.py").toString();

  @ParameterizedTest
  @CsvSource({
    "no_jvm_yet,               0,   ''",
    "process_state_unchanged,  0,   ''",
    "forks,                    0,   ''",
    "death_with_child,         0,   ''",
    "death_with_child_in_init, 0,   ''",
    "death_in_pid_namespace,   0,   ''",
    "busy_exit,                42,  cleaned up",
    "blocked_exit,             42,  joined",
    "exit_status_kept,         42,  ''",
    "crash,                    139, ''",
    "late_handler,             77,  survived"
  })
  void inC(String scenario, int status, String out) throws Exception {
    ProcessBuilder command = Programs.linked(SCENARIOS, scenario);
    command.environment().put("LC_ALL", "C.UTF-8");
    Result result = Programs.run(command);
    assertThat(result.status()).as(result.err()).isEqualTo(status);
    assertThat(result.out().strip()).isEqualTo(out);
  }

  @ParameterizedTest
  @CsvSource({
    "pipe_default,  141, ''",
    "write_signals, 153, caught 1",
    "pipe_handler,  0,   caught 1",
    "own_epipe,     0,   ''"
  })
  void programKeepsSigpipeAndSigxfszWithAndWithoutLibjsig(String scenario, int status, String out)
      throws Exception {
    for (ProcessBuilder command :
        List.of(
            Programs.linked(SCENARIOS, scenario),
            Programs.command(JCCL, "exec", SCENARIOS, scenario))) {
      Result result = Programs.run(command);
      assertThat(result.status()).as("%s: %s", command.command(), result.err()).isEqualTo(status);
      assertThat(result.out().strip()).isEqualTo(out);
    }
  }

  @ParameterizedTest
  @CsvSource({
    "interrupt,          0,   interrupted, ''",
    "forked_pool,        0,   45,          ''",
    "early_faulthandler, 139, survived,    in string_at",
    "late_faulthandler,  139, survived,    in string_at"
  })
  void inPython(String scenario, int status, String out, String err) throws Exception {
    Result result = Programs.run(Programs.command(JCCL, "exec", "python3", PYTHON, scenario));
    assertThat(result.status()).as(result.err()).isEqualTo(status);
    assertThat(result.out().strip()).isEqualTo(out);
    assertThat(result.err()).contains(err);
  }

  @Test
  void jvmStartFailureReturnsAnErrorCode() throws Exception {
    for (String options : new String[] {"-XX:NoSuchFlag", "--add-modules=no.such.module"}) {
      ProcessBuilder command = Programs.linked(SCENARIOS, "jvm_start_fails");
      command.environment().put("JAVA_TOOL_OPTIONS", options);
      assertThat(Programs.succeed(command)).contains("the JVM could not start");
    }
  }
}
