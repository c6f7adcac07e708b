package io.jccl.cuda;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.Communicator;
import io.jccl.CudaDevice;
import io.jccl.plugin.MockPlugin;
import io.jccl.testing.ThreadRanks;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;

/** Tests GPU ranks on different machines that are connected by a network plug-in. */
@ExtendWith(NeedsGpu.class)
@Timeout(120)
class GpuPluginTest {
  @TempDir Path folder;

  /** Makes short and long calls of all kinds on two machines, and returns the log. */
  private String compareEveryCall(MockPlugin plugin, String first, String second) throws Exception {
    Path log = Files.createTempFile(folder, "log", "");
    String common = plugin.setting() + "JCCL_TIMEOUT=20 NCCL_DEBUG=INFO NCCL_DEBUG_FILE=" + log;
    ThreadRanks.runConcurrently(
        Thread.ofPlatform(),
        Communicator.initAll(
            List.of(
                HostComparison.config(0, common + " NCCL_HOSTID=a " + first),
                HostComparison.config(0, common + " NCCL_HOSTID=b " + second))),
        ThreadRanks.thenClose(
            comm -> {
              try (HostComparison comparison = new HostComparison(comm, CudaDevice.of(0))) {
                comparison.everything(1, 70_001);
              }
            }));
    assertThat(plugin.get("aborts")).as("comms closed with requests in flight").isZero();
    return Files.readString(log);
  }

  @Test
  void everyCallThroughPinnedMemory() throws Exception {
    try (MockPlugin plugin = MockPlugin.in(folder)) {
      assertThat(compareEveryCall(plugin, "", ""))
          .contains("[receive] via NET/Mock/0 (mock0)")
          .doesNotContain("GDRDMA", "via NET/Socket");
    }
  }
}
