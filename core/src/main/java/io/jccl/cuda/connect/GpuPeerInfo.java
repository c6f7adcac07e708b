package io.jccl.cuda.connect;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.jccl.cuda.driver.GpuContext;
import io.jccl.cuda.plan.GridSizer;
import io.jccl.settings.Settings;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.function.ToIntFunction;
import java.util.stream.Collectors;

/**
 * The information about its GPU and settings that each rank sends to all others at init.
 *
 * @param process a random id of the process, because process ids are not unique across containers
 * @param ordinal the GPU's ordinal in that process
 */
record GpuPeerInfo(
    long process,
    UUID gpu,
    String busId,
    int ordinal,
    int multiprocessors,
    int threads,
    int minBlocks,
    int maxBlocks,
    boolean asSeparateGpus) {
  private static final long THIS_PROCESS = UUID.randomUUID().getLeastSignificantBits();
  private static final int BUS_ID_BYTES = 16;

  static GpuPeerInfo of(GpuContext device, Settings settings) {
    GridSizer own = GridSizer.of(1, device.multiprocessors(), settings);
    return new GpuPeerInfo(
        THIS_PROCESS,
        device.uuid(),
        device.busId(),
        device.ordinal(),
        device.multiprocessors(),
        own.threads(),
        own.minBlocks(),
        own.maxBlocks(),
        settings.get(Settings.AS_SEPARATE_GPUS));
  }

  /** Returns the limits that suit all ranks. */
  static GridSizer gridSizer(List<GpuPeerInfo> all) {
    Map<List<Object>, Long> ranksPerGpu =
        all.stream()
            .collect(Collectors.groupingBy(p -> List.of(p.process, p.gpu), Collectors.counting()));
    return new GridSizer(
        all.size(),
        Collections.max(ranksPerGpu.values()).intValue(),
        all.stream().anyMatch(GpuPeerInfo::asSeparateGpus),
        minOf(all, GpuPeerInfo::multiprocessors),
        minOf(all, GpuPeerInfo::threads),
        minOf(all, GpuPeerInfo::minBlocks),
        minOf(all, GpuPeerInfo::maxBlocks));
  }

  private static int minOf(List<GpuPeerInfo> all, ToIntFunction<GpuPeerInfo> number) {
    return all.stream().mapToInt(number).min().orElseThrow();
  }

  boolean isInThisProcess() {
    return process == THIS_PROCESS;
  }

  long[] words() {
    ByteBuffer bus = ByteBuffer.wrap(Arrays.copyOf(busId.getBytes(UTF_8), BUS_ID_BYTES));
    return new long[] {
      process,
      gpu.getMostSignificantBits(),
      gpu.getLeastSignificantBits(),
      bus.getLong(),
      bus.getLong(),
      ordinal,
      multiprocessors,
      threads,
      minBlocks,
      maxBlocks,
      asSeparateGpus ? 1 : 0
    };
  }

  static GpuPeerInfo from(long[] words) {
    byte[] bus = ByteBuffer.allocate(BUS_ID_BYTES).putLong(words[3]).putLong(words[4]).array();
    return new GpuPeerInfo(
        words[0],
        new UUID(words[1], words[2]),
        new String(bus, UTF_8).trim(),
        (int) words[5],
        (int) words[6],
        (int) words[7],
        (int) words[8],
        (int) words[9],
        words[10] != 0);
  }
}
