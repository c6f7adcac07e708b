package io.jccl.chaos;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.chaos.Fault.Kind;
import io.jccl.chaos.Fault.Moment;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Predicate;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Runs a slice of {@code make chaos}, with every kind of fault and every phase. */
class ChaosTest {
  private static final Path ROOT = Path.of(System.getProperty("jccl.root"));

  /** Long enough that a loaded machine does not run into it. */
  private static final Duration TIMEOUT = Duration.ofSeconds(6);

  @Test
  void survivorsNameTheVictimAndCarryOn(@TempDir Path scratch) throws Exception {
    List<RunPlan> plans =
        List.of(
            first(Kind.KILL, Moment.INIT, plan -> plan.layout().equals("aaa")),
            first(Kind.KILL, Moment.CALL, plan -> plan.sequel() instanceof RunPlan.Sequel.Death),
            first(Kind.KILL, Moment.CLOSE, plan -> plan.layout().equals("aab")),
            first(Kind.STOP, Moment.CALL, plan -> plan.layout().equals("aba")),
            first(Kind.STOP, Moment.SPLIT, plan -> plan.layout().equals("aaa")),
            first(Kind.ABORT, Moment.SPLIT, plan -> plan.layout().equals("abb")),
            first(Kind.INTERRUPT, Moment.CALL, plan -> plan.layout().equals("aaa")),
            first(Kind.PARTITION, Moment.CALL, plan -> plan.layout().equals("abc")),
            first(
                Kind.RESET,
                Moment.CALL,
                plan -> plan.sequel() instanceof RunPlan.Sequel.LateReturn),
            first(Kind.REFUSAL, Moment.CALL, plan -> plan.layout().equals("aab")),
            first(Kind.KILL, Moment.CALL, MemoryKind.GPU_ON_STREAMS, plan -> true),
            first(Kind.MISMATCH, Moment.CALL, plan -> plan.layout().equals("abc")));
    List<ChaosRun.Result> results = new CopyOnWriteArrayList<>();
    try (RunScheduler runScheduler = new RunScheduler(ROOT, scratch, TIMEOUT, results::add)) {
      runScheduler.perform(plans);
    }
    assertThat(results).hasSizeGreaterThanOrEqualTo(plans.size() - 3); // some need root or g++
    assertThat(results).filteredOn(result -> !result.complaints().isEmpty()).isEmpty();
    assertThat(ProcessHandle.current().descendants()).isEmpty();
  }

  private static RunPlan first(Kind kind, Moment moment, Predicate<RunPlan> fits) {
    return first(kind, moment, MemoryKind.HOST, fits);
  }

  private static RunPlan first(
      Kind kind, Moment moment, MemoryKind memory, Predicate<RunPlan> fits) {
    return LongStream.range(1, 100_000)
        .mapToObj(RunPlan::of)
        .filter(plan -> plan.fault().kind() == kind && plan.fault().moment() == moment)
        .filter(fits.and(plan -> plan.size() == 3 && plan.memory() == memory))
        .findFirst()
        .orElseThrow();
  }
}
