package io.jccl.cli;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.cli.Jccl.Result;
import io.jccl.settings.Version;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class UsageTest {
  @Test
  void printsItsVersion() throws Exception {
    assertThat(Jccl.run("--version")).isEqualTo(new Result(0, "jccl " + Version.TEXT + "\n", ""));
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "--help",
        "perf -h",
        "tune -h",
        "run --help",
        "classpath --help",
        "env --help",
        "explain -h",
        "doctor -h",
        "trace -h",
        "status -h"
      })
  void everyHelpHasExamples(String arguments) throws Exception {
    Result result = Jccl.run(arguments);
    assertThat(result.status()).isZero();
    assertThat(result.out()).startsWith("Usage: jccl").contains("Examples:", "\n  jccl ");
  }

  @Test
  void theHostsScriptHasAHelp() throws Exception {
    Result result = Jccl.run(new ProcessBuilder(Jccl.ROOT + "/bench/hosts", "--help"));
    assertThat(result.status()).isZero();
    assertThat(result.err()).isEmpty();
    assertThat(result.out()).contains("usage: hosts up");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          pref                                  | pref
          run true                              | -n
          run -n 0 true                         | -n is 0
          run -n two true                       | is not a whole number
          run -n 2                              | COMMAND
          run -n 2 no-such-program              | no-such-program
          run -n 2 --max-restarts 1 true        | needs --restart
          env extra                             | extra
          status train                          | is not a process id
          explain no-such-file                  | cannot read no-such-file
          perf allreduce                        | all_reduce
          perf all_reduce --bandwidth 25G       | with no unit
          perf all_reduce -G 1 --device cpu     | -G (--cudagraph) cannot apply
          perf broadcast -g 2 -r 2              | -r (--root) is 2
          perf all_reduce -J /dev/null/a.json   | /dev/null/a.json
          """)
  void reportsUsageErrorsWithoutAStackTrace(String arguments, String message) throws Exception {
    Result result = Jccl.run(arguments);
    assertThat(result.status()).isEqualTo(2);
    assertThat(result.out()).isEmpty();
    assertThat(result.err()).contains(message).doesNotContain("\tat ", "Exception");
  }
}
