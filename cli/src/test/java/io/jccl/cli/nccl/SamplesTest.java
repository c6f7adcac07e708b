package io.jccl.cli.nccl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.cli.explain.Explanation;
import io.jccl.cli.explain.InputFiles;
import io.jccl.cli.explain.RunSummary;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Explains users' real files, which are kept next to the checkout and not in it. */
class SamplesTest {
  private static final Path SAMPLES = Path.of(System.getProperty("jccl.root"), "../shared/samples");

  /** The expected figures are those of each file's last run. */
  @ParameterizedTest
  @CsvSource({
    "nccl-tests/allreduce-a100-error-column, 1, 8, 34, 235.26, 68.4048,",
    "nccl-tests/alltoall-a100-blank-redop, 1, 8, 34, 226.16, 58.6481,",
    "nccl-tests/allreduce-t4-mpirun-info, 1, 2, 31, 3.15, 1.15327,",
    "nccl-tests/allgather-v2.18-three-runs, 3, 2, 8, 2.30, 1.54607,",
    "nccl-tests/broadcast-h800-one-size-per-run, 27, 8, 1, 160.78, 160.779,",
    "logs/two-nodes-on-socket, 1, 16, 0, , , socket-fallback",
    "logs/shm-exhausted-docker, 1, 4, 0, , , shm-exhausted",
    "logs/single-node-torn-lines, 1, 2, 0, , ,"
  })
  void sample(
      String name, int runs, int ranks, int rows, Double peak, Double average, String fault) {
    assumeTrue(Files.isDirectory(SAMPLES), "skipped: there is no ../shared/samples");
    Explanation explanation =
        InputFiles.explain(List.of(SAMPLES.resolve(name + ".txt")), List.of(new JobReader()));
    assertThat(explanation.runs()).hasSize(runs);
    RunSummary last = explanation.runs().getLast();
    assertThat(last)
        .extracting("ranks", "rows", "peakBusbw", "benchmark.averageBusbw")
        .containsExactly(ranks, rows, peak, average);
    assertThat(NcclTestInputs.problemIds(explanation)).isEqualTo(Stream.ofNullable(fault).toList());
  }
}
