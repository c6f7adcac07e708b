package io.jccl.cli;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.cli.Jccl.Result;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests {@code jccl perf} on this machine's GPU, or on the emulator if there is none. */
@Timeout(240)
class GpuPerfTest {
  private static final String SMALL = " -b 64 -e 64K -f 1024 -w 0 -n 2";

  @ParameterizedTest
  @ValueSource(
      strings = {
        "all_reduce -g 3 -d bfloat16 -u 1",
        "all_gather -g 3",
        "reduce_scatter -g 3 -G 2",
        "broadcast -g 3 -r 1",
        "reduce -g 3 -o mulsum",
        "alltoall -g 3 -m 2",
        "alltoallv -g 3",
        "gather -g 3 -p 1",
        "scatter -g 3",
        "sendrecv -g 3",
        "hypercube -g 4",
        "hypercube -g 2 -G 1"
      })
  @Tag("slow")
  void passesWithThreads(String test) throws Exception {
    assertPassedOnGpus(Jccl.run(onGpu("perf " + test + SMALL)));
  }

  @ParameterizedTest
  @ValueSource(strings = {"all_reduce", "sendrecv -G 2 -m 2", "all_gather -g 2"})
  void passesWithProcesses(String test) throws Exception {
    ProcessBuilder command = onGpu("run -n 2 JCCL perf " + test + SMALL);
    assertPassedOnGpus(Jccl.run(command));
  }

  @Test
  void allProcessesUseTheCpuIfOneHasNoGpu() throws Exception {
    ProcessBuilder command = onGpu("run -n 2 sh -c");
    String hideGpus = "[ $JCCL_RANK = 0 ] || export CUDA_VISIBLE_DEVICES=; ";
    command
        .command()
        .addAll(List.of(hideGpus + "exec \"$0\" perf all_reduce" + SMALL, Jccl.COMMAND));
    Result result = Jccl.run(command);
    assertThat(result.status()).as(result.err()).isZero();
    assertThat(result.out()).contains("# Device: cpu (process 1: no usable GPU");
  }

  private static void assertPassedOnGpus(Result result) {
    assertThat(result.status()).as(result.out() + result.err()).isZero();
    assertThat(result.out())
        .contains("# Device: cuda (", "# Out of bounds values : 0 OK")
        .doesNotContain("[cpu]");
    assertThat(result.out().lines().filter(line -> line.matches(" +\\d+ +\\d+ .*"))).hasSize(2);
  }

  static ProcessBuilder onGpu(String arguments) {
    ProcessBuilder command = Jccl.line(arguments);
    command.command().replaceAll(word -> word.equals("JCCL") ? Jccl.COMMAND : word);
    command.environment().put("JDK_JAVA_OPTIONS", "-XX:TieredStopAtLevel=1");
    if (!Files.exists(Path.of("/dev/nvidiactl"))) {
      Path emulator = Jccl.ROOT.resolve("emulator/target");
      assumeTrue(Files.exists(emulator.resolve("built")), "needs a GPU, or `make emulator`");
      command.environment().put("LD_LIBRARY_PATH", emulator.toString());
      command.environment().put("JCCL_CACHE_DIR", emulator + "/cache/jccl");
    }
    return command;
  }
}
