package io.jccl.nccl;

import static io.jccl.nccl.Programs.SCENARIOS;

import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** NCCL's calls, made from C. The scenarios check their own results. */
@EnabledOnOs(OS.LINUX)
class CallsTest {
  @ParameterizedTest
  @ValueSource(
      strings = {
        "types",
        "threads",
        "processes",
        "one_thread",
        "own_memory",
        "split",
        "shrink",
        "death",
        "grow",
        "watched_split",
        "shrink_stuck",
        "non_blocking",
        "watchdog",
        "mismatch",
        "mistakes",
        "refusal"
      })
  void onHostMemory(String scenario) throws Exception {
    Programs.succeed(Programs.linked(SCENARIOS, scenario));
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "types",
        "threads",
        "processes",
        "one_thread",
        "own_memory",
        "split",
        "death",
        "non_blocking",
        "watchdog",
        "mismatch",
        "mistakes",
        "graphs",
        "streams"
      })
  void onGpuMemory(String scenario) throws Exception {
    Programs.succeed(Programs.withGpu(SCENARIOS, scenario, "gpu"));
  }
}
