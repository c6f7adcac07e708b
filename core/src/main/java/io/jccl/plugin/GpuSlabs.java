package io.jccl.plugin;

import static java.util.Objects.requireNonNull;

import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.memory.HostBuffer;
import io.jccl.memory.Region;
import io.jccl.os.Errors;
import io.jccl.os.MemoryFile;
import io.jccl.os.NetDevice;
import io.jccl.rdma.GpuDirect.GpuRange;
import io.jccl.rdma.GpuDirect.GpuRegistration;
import io.jccl.settings.LogSubsystem;
import io.jccl.settings.PathType;
import io.jccl.settings.Settings;
import io.jccl.topology.Topology;
import io.jccl.trace.Log;
import java.util.NavigableMap;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.function.BiConsumer;

/** Decides whether a rank's device may access GPU memory, and keeps the ranges that it may. */
final class GpuSlabs implements AutoCloseable {
  private final NetDevice device;
  private final Settings settings;
  private final Log log;
  private final BiConsumer<GpuSlab, GpuRange> selfTest;
  private final NavigableMap<Long, GpuSlab> byAddress = new ConcurrentSkipListMap<>();

  /** {@code selfTest} throws unless data reaches a slab through the device, and comes back. */
  GpuSlabs(NetDevice device, Settings settings, Log log, BiConsumer<GpuSlab, GpuRange> selfTest) {
    this.device = device;
    this.settings = settings;
    this.log = log;
    this.selfTest = selfTest;
  }

  /** Accepts or refuses a range. One that comes with copiers is tested first. */
  GpuRegistration add(GpuRange range, String gpuBusId) {
    boolean usesDmaBuf = range.dmaBuf() >= 0 && device.supports(NetDevice.DMA_BUF);
    GpuSlab slab =
        new GpuSlab(
            range.address(),
            range.bytes(),
            usesDmaBuf ? MemoryFile.adopt(range.dmaBuf()).duplicate() : null);
    GpuRegistration result;
    try {
      if (range.write() != null) {
        checkDistance(gpuBusId);
        selfTest.accept(slab, range);
      }
      byAddress.put(slab.address(), slab);
      Region region = Region.onGpu(slab.address(), slab.bytes());
      HostBuffer memory = HostBuffer.owning(region, region.memory(), DataType.INT8);
      result = new GpuRegistration(memory, "GPU Direct RDMA Enabled");
    } catch (JcclException e) {
      slab.close();
      result =
          new GpuRegistration(
              null, "GPU Direct RDMA Disabled: " + e.getMessage() + "; using pinned host memory");
    }
    if (range.write() != null) {
      log.initInfo(LogSubsystem.NET, "NET/Plugin : " + result.description());
    }
    return result;
  }

  private void checkDistance(String gpuBusId) {
    PathType limit = settings.get(Settings.NET_GDR_LEVEL);
    PathType path =
        Topology.detect(settings).pathType(gpuBusId, device.busId()).orElse(PathType.SYS);
    if (limit == PathType.LOC || !path.isWithin(limit)) {
      throw Errors.system(
          "the path from the GPU to %s is %s, and NCCL_NET_GDR_LEVEL is %s"
              .formatted(device.name(), path, limit));
    }
  }

  /** Returns the slab that holds an address. */
  GpuSlab at(long address) {
    return requireNonNull(byAddress.floorEntry(address)).getValue();
  }

  @Override
  public void close() {
    byAddress.values().forEach(GpuSlab::close);
  }
}
