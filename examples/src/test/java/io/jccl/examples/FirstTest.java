package io.jccl.examples;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class FirstTest {
  @Test
  void bothRanksPrintTheSums(@TempDir Path scratch) throws Exception {
    ExampleResult run = ExampleResult.of(scratch, 2, "examples/First.java");

    assertThat(run.status()).as(run.err()).isZero();
    assertThat(run.out().lines())
        .containsExactlyInAnyOrder(
            "rank 0 of 2 has [2.0, 1.0, 10.0]", "rank 1 of 2 has [2.0, 1.0, 10.0]");
  }
}
