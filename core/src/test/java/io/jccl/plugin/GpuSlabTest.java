package io.jccl.plugin;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.os.MemoryFile;
import io.jccl.os.NetDevice;
import io.jccl.os.NetPlugin;
import io.jccl.os.NetPluginContext;
import io.jccl.rdma.GpuDirect.GpuRange;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Tests dma-bufs, which the GPU emulator lacks. Host memory stands for the GPU's. */
@Timeout(60)
class GpuSlabTest {
  @ParameterizedTest
  @CsvSource({"6, '', 2", "12, '', 2", "12, regMrDmaBuf, 0"})
  void dmaBufIsPreferredToAnAddress(int version, String failing, int dmaBufs, @TempDir Path folder)
      throws Exception {
    int allKinds = NetDevice.HOST_MEMORY | NetDevice.GPU_MEMORY | NetDevice.DMA_BUF;
    MemorySegment gpu = Arena.ofAuto().allocate(8192);
    GpuRange range =
        new GpuRange(
            gpu.address(),
            gpu.byteSize(),
            -1,
            (_, host) -> gpu.copyFrom(host),
            (_, host) -> host.copyFrom(gpu.asSlice(0, host.byteSize())));
    try (MockPlugin plugin =
            MockPlugin.in(folder, version).set("memory_kinds", allKinds).fail(failing);
        NetPluginContext context =
            NetPluginContext.start(NetPlugin.load(plugin.file()).orElseThrow());
        GpuSlab slab = new GpuSlab(gpu.address(), gpu.byteSize(), MemoryFile.create(8192))) {
      PluginLoopback.testGpu(context, context.devices().getFirst(), slab, range);
      assertThat(plugin.get("dma_bufs")).isEqualTo(dmaBufs);
      assertThat(plugin.get("flushes")).isOne();
    }
  }
}
