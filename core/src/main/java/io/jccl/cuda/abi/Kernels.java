package io.jccl.cuda.abi;

import static io.jccl.cuda.driver.CudaDriver.cuModuleGetFunction;
import static io.jccl.cuda.driver.CudaDriver.cuModuleLoadData;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import io.jccl.cuda.driver.CudaDriver;
import io.jccl.cuda.driver.GpuContext;
import io.jccl.cuda.driver.KernelCache;
import io.jccl.settings.Settings;
import java.lang.foreign.Arena;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** The {@code CUfunction} handles of {@code kernels.cu} on one GPU. They are never unloaded. */
public record Kernels(
    long lowLatency1,
    long lowLatency2,
    long lowLatency4,
    long pairAllReduce1,
    long pairAllReduce2,
    long bulk,
    long collectiveGroup,
    long lowLatencyTransfers,
    long transfers,
    long spilledTransfers,
    long fused,
    long runProgram,
    long runPacketProgram,
    long armStreamWait,
    long copyProgram,
    long addEndpoints,
    long guard,
    long probe,
    long selfTest) {
  private static final Map<GpuContext, Kernels> LOADED = new ConcurrentHashMap<>();

  /** Returns a GPU's kernels, which the first call compiles or takes from the cache. */
  public static Kernels of(GpuContext device, Settings settings) {
    return LOADED.computeIfAbsent(device, _ -> load(device, settings));
  }

  /** Does the slow part of a first {@link #of} that needs no GPU. */
  public static void readSource() {
    String _ = KernelSource.INSTANCE.digest;
  }

  private static Kernels load(GpuContext device, Settings settings) {
    KernelSource source = KernelSource.INSTANCE;
    Path folder =
        settings
            .find(Settings.CACHE_DIR)
            .orElse(Path.of(System.getProperty("user.home"), ".cache", "jccl"));
    List<Kernels> tested = new ArrayList<>();
    byte[] image =
        KernelCache.get(
            folder,
            device,
            source.digest,
            compiler -> {
              byte[] compiled = source.compile(compiler);
              tested.add(load(device, compiled));
              // This throws if the code gives wrong results, which then never reaches the cache.
              KernelSelfTest.check(device, tested.getFirst().selfTest, compiler);
              return compiled;
            });
    return tested.isEmpty() ? load(device, image) : tested.getFirst();
  }

  private static Kernels load(GpuContext device, byte[] image) {
    long module = module(device, image);
    return new Kernels(
        function(device, module, "lowLatency1"),
        function(device, module, "lowLatency2"),
        function(device, module, "lowLatency4"),
        function(device, module, "pairAllReduce1"),
        function(device, module, "pairAllReduce2"),
        function(device, module, "bulk"),
        function(device, module, "collectiveGroup"),
        function(device, module, "lowLatencyTransfers"),
        function(device, module, "transfers"),
        function(device, module, "spilledTransfers"),
        function(device, module, "fused"),
        function(device, module, "runProgram"),
        function(device, module, "runPacketProgram"),
        function(device, module, "armStreamWait"),
        function(device, module, "copyProgram"),
        function(device, module, "addEndpoints"),
        function(device, module, "guard"),
        function(device, module, "probe"),
        function(device, module, "selfTest"));
  }

  static long module(GpuContext device, byte[] image) {
    try (Arena arena = Arena.ofConfined()) {
      long address = arena.allocateFrom(JAVA_BYTE, image).address();
      return CudaDriver.output(out -> device.call(cuModuleLoadData, out, address, 0, 0));
    }
  }

  /** Looks up a kernel. The lookup also loads it, so its first launch does not have to. */
  static long function(GpuContext device, long module, String name) {
    try (Arena arena = Arena.ofConfined()) {
      long text = arena.allocateFrom(name).address();
      return CudaDriver.output(out -> device.call(cuModuleGetFunction, out, module, text, 0));
    }
  }
}
