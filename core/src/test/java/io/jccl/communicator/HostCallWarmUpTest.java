package io.jccl.communicator;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.ReduceOp;
import io.jccl.testing.ProcessRanks;
import io.jccl.wait.WarmUp;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class HostCallWarmUpTest {
  private static final String BEFORE_CALLS = FirstCall.class.getName();
  private static final String AFTER_CALLS = LastCall.class.getName();

  @TempDir private Path folder;

  /** Loading these marks the start and the end of the calls in the JVM's log. */
  private static final class FirstCall {}

  private static final class LastCall {}

  /** Init succeeds whatever the warm-up does, so only its effect shows that it has run. */
  @ParameterizedTest
  @ValueSource(ints = {2, 3})
  void theFirstCallsLoadNoClassAndTheWarmUpLeavesNoTrace(int size) throws Exception {
    Path traces = Files.createDirectory(folder.resolve("traces"));
    String output;
    try (ProcessRanks job =
        ProcessRanks.start(
            size,
            getClass(),
            "makeFirstCalls",
            rank ->
                List.of(
                    "env",
                    "JAVA_TOOL_OPTIONS=-XX:ActiveProcessorCount=4 -Xlog:class+load:file="
                        + folder.resolve("classes" + rank),
                    "NCCL_DEBUG=INFO",
                    "NCCL_DEBUG_SUBSYS=ALL",
                    "JCCL_TRACE_DIR=" + traces))) {
      output = job.awaitSuccess(0);
      for (int rank = 1; rank < size; rank++) {
        job.awaitSuccess(rank);
      }
    }
    assertThat(output).doesNotContain("Exception");
    assertThat(output.lines()).filteredOn(line -> line.contains("COMPLETE")).hasSize(2);
    assertThat(output.lines()).filteredOn(line -> line.contains("allReduce(")).hasSize(2);
    try (Stream<Path> files = Files.walk(traces)) {
      assertThat(files.filter(Files::isRegularFile)).hasSize(size);
    }
    List<String> loaded = Files.readAllLines(folder.resolve("classes0"));
    assertThat(loaded).anyMatch(line -> line.contains(BEFORE_CALLS));
    assertThat(
            loaded.stream()
                .dropWhile(line -> !line.contains(BEFORE_CALLS))
                .takeWhile(line -> !line.contains(AFTER_CALLS)))
        .noneMatch(line -> line.matches(".* io\\.jccl\\.(engine|host|reduce|os)\\..*"));
  }

  static void makeFirstCalls(Communicator comm) {
    assertThat(WarmUp.isAnyRunning()).isFalse();
    assertThat(comm.counters().calls()).isZero();
    Buffer floats = Buffer.of(new float[6000]);
    Buffer longs = Buffer.of(new long[5000]);
    var _ = new FirstCall();
    comm.allReduce(floats, floats, ReduceOp.SUM);
    comm.allReduce(longs, longs, ReduceOp.MAX);
    comm.allGather(floats.slice(6000L / comm.size() * comm.rank(), 6000 / comm.size()), floats);
    var _ = new LastCall();
  }
}
