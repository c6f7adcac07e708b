package io.jccl.chaos;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.chaos.Fault.Kind;
import io.jccl.chaos.Fault.Phase;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Predicate;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Runs a slice of {@code make chaos}, with every kind of fault and every phase. */
@Tag("slow")
class ChaosTest {
  private static final Path ROOT = Path.of(System.getProperty("jccl.root"));

  /** Long enough that a loaded machine does not run into it. */
  private static final Duration TIMEOUT = Duration.ofSeconds(6);

  @Test
  void survivorsNameTheVictimAndRecover(@TempDir Path scratch) throws Exception {
    List<RunPlan> plans =
        List.of(
            firstPlan(Kind.KILL, Phase.INIT, plan -> plan.layout().equals("aaa")),
            firstPlan(
                Kind.KILL, Phase.CALL, plan -> plan.followUp() instanceof RunPlan.FollowUp.Death),
            firstPlan(Kind.KILL, Phase.CLOSE, plan -> plan.layout().equals("aab")),
            firstPlan(Kind.STOP, Phase.CALL, plan -> plan.layout().equals("aba")),
            firstPlan(Kind.STOP, Phase.SPLIT, plan -> plan.layout().equals("aaa")),
            firstPlan(Kind.ABORT, Phase.SPLIT, plan -> plan.layout().equals("abb")),
            firstPlan(Kind.INTERRUPT, Phase.CALL, plan -> plan.layout().equals("aaa")),
            firstPlan(Kind.PARTITION, Phase.CALL, plan -> plan.layout().equals("abc")),
            firstPlan(
                Kind.RESET,
                Phase.CALL,
                plan -> plan.followUp() instanceof RunPlan.FollowUp.LateReturn),
            firstPlan(Kind.REFUSAL, Phase.CALL, plan -> plan.layout().equals("aab")),
            firstPlan(Kind.KILL, Phase.CALL, MemoryKind.GPU_ON_STREAMS, plan -> true),
            firstPlan(Kind.MISMATCH, Phase.CALL, plan -> plan.layout().equals("abc")));
    List<ChaosRun.Result> results = new CopyOnWriteArrayList<>();
    try (RunScheduler runScheduler = new RunScheduler(ROOT, scratch, TIMEOUT, results::add)) {
      runScheduler.execute(plans);
    }
    assertThat(results).hasSizeGreaterThanOrEqualTo(plans.size() - 3); // some need root or g++
    assertThat(results).filteredOn(result -> !result.violations().isEmpty()).isEmpty();
    assertThat(ProcessHandle.current().descendants()).isEmpty();
  }

  private static RunPlan firstPlan(Kind kind, Phase phase, Predicate<RunPlan> fits) {
    return firstPlan(kind, phase, MemoryKind.HOST, fits);
  }

  private static RunPlan firstPlan(
      Kind kind, Phase phase, MemoryKind memory, Predicate<RunPlan> fits) {
    return LongStream.range(1, 100_000)
        .mapToObj(RunPlan::of)
        .filter(plan -> plan.fault().kind() == kind && plan.fault().phase() == phase)
        .filter(fits.and(plan -> plan.size() == 3 && plan.memory() == memory))
        .findFirst()
        .orElseThrow();
  }
}
