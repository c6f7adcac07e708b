package io.jccl.chaos;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.Buffer;
import io.jccl.DataType;
import io.jccl.ReduceOp;
import java.lang.foreign.Arena;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.time.Duration;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A worker detects the wrong values and leaks that it must report. */
class WorkerReportsTest {
  @Test
  void oneWrongElementIsDetected() {
    PlannedCall call =
        new PlannedCall(PlannedCall.Kind.ALL_REDUCE, DataType.INT32, ReduceOp.SUM, 100, 0, 2, 7);
    int[] sums =
        IntStream.range(0, call.count())
            .map(i -> call.input(0).applyAsInt(i) + call.input(1).applyAsInt(i))
            .toArray();
    assertThat(PreparedCalls.firstWrongElement(Buffer.of(sums), call.expectedOutput(0))).isEmpty();
    sums[99]++;
    assertThat(PreparedCalls.firstWrongElement(Buffer.of(sums), call.expectedOutput(0)))
        .get()
        .asString()
        .contains("element 99");
  }

  @Test
  void leakedResourcesAreDetected(@TempDir Path folder) throws Exception {
    Path path = Files.write(folder.resolve("forgotten"), new byte[1]);
    HeldResources before = HeldResources.now();
    Process child = new ProcessBuilder("cat").start();
    Thread.ofPlatform().name("forgotten").start(() -> child.onExit().join());
    try (FileChannel file = FileChannel.open(path, StandardOpenOption.READ);
        Arena arena = Arena.ofConfined()) {
      file.map(FileChannel.MapMode.READ_ONLY, 0, 1, arena);
      assertThat(before.leaks(Duration.ZERO))
          .contains("descriptor " + path, "thread forgotten", "process " + child.pid())
          .anyMatch(item -> item.startsWith("mapping") && item.endsWith("forgotten"));
    } finally {
      child.destroyForcibly().waitFor();
    }
    assertThat(before.leaks(Duration.ZERO)).noneMatch(item -> item.contains(path.toString()));
  }
}
