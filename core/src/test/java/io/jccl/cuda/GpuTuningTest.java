package io.jccl.cuda;

import static io.jccl.call.CallKind.ALL_GATHER;
import static io.jccl.call.CallKind.ALL_REDUCE;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.plan.ClusterShape;
import io.jccl.plan.NetworkModel;
import io.jccl.plan.Tuning;
import io.jccl.plan.Tuning.Winner;
import io.jccl.plan.TuningFile;
import io.jccl.schedule.Algorithm;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;

/** Checks in the log which of a tuning file's winners the calls between machines use. */
@ExtendWith(NeedsGpu.class)
@Tag("slow")
@Timeout(120)
class GpuTuningTest {
  @TempDir Path folder;

  @Test
  void eachKindOfMemoryUsesOnlyItsOwnWinners() throws IOException {
    Tuning tuning =
        new Tuning(
            ClusterShape.uniform(2, 2),
            NetworkModel.DEFAULT,
            List.of(
                new Winner(ALL_REDUCE, 4096, Algorithm.HALVING),
                new Winner(ALL_GATHER, 16384, Algorithm.PAT)),
            List.of(new Winner(ALL_REDUCE, 4096, Algorithm.TREE)));
    Path file = Files.writeString(folder.resolve("tuning.txt"), TuningFile.text(tuning));
    Path log = folder.resolve("log");
    HostComparison.run(
        "aabb",
        "NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=TUNING NCCL_DEBUG_FILE=%s JCCL_TUNING_FILE=%s"
            .formatted(log, file),
        comparison -> {
          comparison.reductions(100);
          comparison.copies(100);
        });
    List<String> lines = Files.readAllLines(log);
    assertChoice(lines, "AllReduce", "segments", "HALVING", "measurements");
    assertChoice(lines, "AllReduce", "GPU chunks", "TREE", "measurements");
    assertChoice(lines, "AllGather", "segments", "PAT", "measurements");
    assertChoice(lines, "AllGather", "GPU chunks", "", "model");
  }

  private static void assertChoice(
      List<String> log, String collective, String pieces, String algorithm, String chosenBy) {
    assertThat(log)
        .filteredOn(line -> line.contains(" " + collective + ": ") && line.contains(pieces))
        .isNotEmpty()
        .allSatisfy(
            line ->
                assertThat(line).contains("Algo " + algorithm, "the tuning file's " + chosenBy));
  }
}
