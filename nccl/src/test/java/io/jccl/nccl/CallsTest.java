package io.jccl.nccl;

import static io.jccl.nccl.Programs.SCENARIOS;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Runs the C scenarios that make NCCL's calls. The scenarios check their own results. */
@EnabledOnOs(OS.LINUX)
class CallsTest {
  @ParameterizedTest
  @ValueSource(
      strings = {
        "types",
        "threads",
        "processes",
        "one_thread",
        "mem_alloc",
        "split",
        "shrink",
        "death",
        "grow",
        "watched_split",
        "shrink_stuck",
        "non_blocking",
        "watchdog",
        "mismatch",
        "bad_arguments",
        "refused_call"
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
        "mem_alloc",
        "split",
        "death",
        "non_blocking",
        "watchdog",
        "mismatch",
        "bad_arguments",
        "graphs",
        "streams"
      })
  @Tag("slow")
  void onGpuMemory(String scenario) throws Exception {
    Programs.succeed(Programs.withGpu(SCENARIOS, scenario, "gpu"));
  }
}
