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

/** A slice of {@code make chaos}, with every fault and every moment. */
class ChaosTest {
  private static final Path ROOT = Path.of(System.getProperty("jccl.root"));

  /** Long enough that a loaded machine does not run into it. */
  private static final Duration TIMEOUT = Duration.ofSeconds(6);

  @Test
  void survivorsNameTheVictimAndCarryOn(@TempDir Path scratch) throws Exception {
    List<Plan> plans =
        List.of(
            first(Kind.KILL, Moment.INIT, plan -> plan.layout().equals("aaa")),
            first(Kind.KILL, Moment.CALL, plan -> plan.sequel() instanceof Plan.Sequel.Death),
            first(Kind.KILL, Moment.CLOSE, plan -> plan.layout().equals("aab")),
            first(Kind.STOP, Moment.CALL, plan -> plan.layout().equals("aba")),
            first(Kind.STOP, Moment.SPLIT, plan -> plan.layout().equals("aaa")),
            first(Kind.ABORT, Moment.SPLIT, plan -> plan.layout().equals("abb")),
            first(Kind.INTERRUPT, Moment.CALL, plan -> plan.layout().equals("aaa")),
            first(Kind.PARTITION, Moment.CALL, plan -> plan.layout().equals("abc")),
            first(Kind.RESET, Moment.CALL, plan -> plan.sequel() instanceof Plan.Sequel.LateReturn),
            first(Kind.REFUSAL, Moment.CALL, plan -> plan.layout().equals("aab")),
            first(Kind.KILL, Moment.CALL, Memory.GPU_ON_STREAMS, plan -> true),
            first(Kind.MISMATCH, Moment.CALL, plan -> plan.layout().equals("abc")));
    List<Run.Result> results = new CopyOnWriteArrayList<>();
    try (Campaign campaign = new Campaign(ROOT, scratch, TIMEOUT, results::add)) {
      campaign.perform(plans);
    }
    assertThat(results).hasSizeGreaterThanOrEqualTo(plans.size() - 3); // some need root or g++
    assertThat(results).filteredOn(result -> !result.complaints().isEmpty()).isEmpty();
    assertThat(ProcessHandle.current().descendants()).isEmpty();
  }

  private static Plan first(Kind kind, Moment moment, Predicate<Plan> fits) {
    return first(kind, moment, Memory.HOST, fits);
  }

  private static Plan first(Kind kind, Moment moment, Memory memory, Predicate<Plan> fits) {
    return LongStream.range(1, 100_000)
        .mapToObj(Plan::of)
        .filter(plan -> plan.fault().kind() == kind && plan.fault().moment() == moment)
        .filter(fits.and(plan -> plan.size() == 3 && plan.memory() == memory))
        .findFirst()
        .orElseThrow();
  }
}
