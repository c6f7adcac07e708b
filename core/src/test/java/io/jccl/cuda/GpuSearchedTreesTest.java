package io.jccl.cuda;

import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.call.CallKind;
import io.jccl.program.FifoAccess;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;

/** Checks that a forced tree on a cube mesh uses only GPUs that have an NVLink between them. */
@ExtendWith(NeedsGpu.class)
@Tag("slow")
@Timeout(120)
class GpuSearchedTreesTest {
  private static final int GPUS = 8;

  @Test
  void aTreeFollowsTheNvLinks(@TempDir Path folder) throws Exception {
    assumeTrue(NeedsGpu.isEmulated(), "only the emulator can change its wiring");
    String gpus =
        IntStream.range(0, GPUS).mapToObj(GpuSearchedTreesTest::describe).collect(joining());
    Path file =
        Files.writeString(
            folder.resolve("xml"), "<system><cpu numaid=\"0\">" + gpus + "</cpu></system>");
    String settings = Wiring.CUBE_MESH.emulatorSettings(GPUS) + " NCCL_TOPO_FILE=" + file;
    GpuProcesses.run(1, settings, getClass(), "runTrees");
  }

  private static String describe(int gpu) {
    String links =
        IntStream.range(0, GPUS)
            .filter(peer -> peer != gpu && Wiring.CUBE_MESH.links(gpu, peer))
            .mapToObj(
                peer ->
                    "<nvlink target=\"0000:c%d:00.0\" count=\"1\" tclass=\"0x030200\"/>"
                        .formatted(peer))
            .collect(joining());
    return "<pci busid=\"0000:c%d:00.0\" class=\"0x030200\"><gpu dev=\"%1$d\" sm=\"70\">%s</gpu></pci>"
        .formatted(gpu, links);
  }

  static void runTrees() {
    try (GpuRanks ranks = GpuRanks.onOwnGpus(GPUS, "NCCL_ALGO=Tree")) {
      HostComparison.run(
          ranks,
          ranks.allocate(Protocol.STAGED, 32 << 20),
          comparison -> {
            comparison.reductions(3);
            comparison.reductions(200_005);
          });
      for (int rank = 0; rank < GPUS; rank++) {
        int own = rank;
        assertThat(ranks.internals(rank).fifosOf(CallKind.ALL_REDUCE, 1 << 20))
            .map(FifoAccess::peer)
            .hasSizeGreaterThan(2)
            .allMatch(peer -> Wiring.CUBE_MESH.links(own, peer));
      }
    }
  }
}
