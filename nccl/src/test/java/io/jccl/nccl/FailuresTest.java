package io.jccl.nccl;

import static io.jccl.nccl.Programs.SCENARIOS;
import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Runs the scenarios of failures.c. */
class FailuresTest {
  @ParameterizedTest
  @ValueSource(strings = {"idle_death", "early_exits", "skipped_step", "empty_batch"})
  void onHostMemory(String scenario) throws Exception {
    Programs.succeed(Programs.linked(SCENARIOS, scenario));
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "finalize_reports",
        "destroy_reports",
        "early_exits",
        "empty_batch",
        "grouped_aborts",
        "abort_at_exit",
        "abort_after_the_driver"
      })
  @Tag("slow")
  void onGpuMemory(String scenario) throws Exception {
    Programs.succeed(Programs.withGpu(SCENARIOS, scenario, "gpu"));
  }

  @Test
  void thereIsNoTimeOutUnlessOneIsSet() throws Exception {
    ProcessBuilder command = Programs.linked(SCENARIOS, "idle_root");
    command.environment().remove("JCCL_TIMEOUT");
    Programs.Result result = Programs.run(command);
    assertThat(result.status()).as(result.err()).isZero();
    assertThat(result.err()).containsOnlyOnce("has waited 30 s for rank 0, and has no time-out");
  }
}
