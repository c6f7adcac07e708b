package io.jccl.packaging;

import static org.assertj.core.api.Assertions.assertThat;

/** Checks the output of the two programs that must work however jccl was installed. */
final class ExpectedOutput {
  private ExpectedOutput() {}

  /** Checks the output of {@code examples/First.java} on two ranks. */
  static void assertSums(String output) {
    assertThat(output.lines())
        .containsExactlyInAnyOrder(
            "rank 0 of 2 has [2.0, 1.0, 10.0]", "rank 1 of 2 has [2.0, 1.0, 10.0]");
  }

  static void assertTimings(String output) {
    assertThat(output).containsPattern("Out of bounds values +: 0 OK");
  }
}
