package io.jccl.examples;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

@Tag("slow")
class OverlapTest {
  private static final int COUNT = 20_001;

  @Test
  @Timeout(240)
  void eachSumFollowsTheKernelThatMakesItsInput(@TempDir Path scratch) throws Exception {
    ExampleResult run =
        ExampleResult.of(scratch, gpuOrEmulator(), 1, "examples/gpu/Overlap.java", "" + COUNT);

    assertThat(run.status()).as(run.err()).isZero();
    assertThat(run.out().replaceAll(": .* total", "").lines())
        .containsExactly(
            "in turn " + List.of(total(1), total(1)), "overlapped " + List.of(total(2), total(2)));
  }

  private static List<String> gpuOrEmulator() {
    if (Files.exists(Path.of("/dev/nvidiactl"))) {
      return List.of();
    }
    Path emulator = Path.of(System.getProperty("jccl.root"), "emulator/target");
    assumeTrue(Files.exists(emulator.resolve("built")), "needs a GPU, or `make emulator`");
    return List.of("LD_LIBRARY_PATH=" + emulator, "JCCL_CACHE_DIR=" + emulator + "/cache/jccl");
  }

  /**
   * Returns the sum of the values that the example's kernel produces in a step, for 8 layers of 2
   * ranks.
   */
  private static long total(int step) {
    long total = 0;
    for (int seed = 16 * step; seed < 16 * (step + 1); seed++) {
      for (int i = 0; i < COUNT; i++) {
        int x = i + seed;
        for (int round = 0; round < 100; round++) {
          x = (x ^ (x >>> 15)) * 747796405 + 1;
        }
        total += x >>> 24;
      }
    }
    return total;
  }
}
