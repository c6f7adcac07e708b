package io.jccl.rdma;

import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.memory.HostBuffer;
import io.jccl.memory.Region;
import io.jccl.os.Errors;
import io.jccl.os.RdmaDevice.Registration;
import io.jccl.settings.LogSubsystem;
import io.jccl.settings.PathType;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import io.jccl.wait.MonotonicClock;
import java.lang.foreign.MemorySegment;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Decides whether a rank's adapters may access a range of GPU memory by GPUDirect RDMA, and
 * registers the range with them.
 */
public final class GpuDirect {
  /** Copies synchronously between native host memory and the range, from an offset in the range. */
  public interface GpuRangeCopier {
    void copy(long offset, MemorySegment host);
  }

  /**
   * A range of GPU memory. With copiers, it gets a self-test, which overwrites its first and last 4
   * KB. Without, it is only registered, which is safe while another thread uses the links.
   *
   * @param dmaBuf a dma-buf descriptor for exactly this range, which the caller still owns; or -1
   */
  public record GpuRange(
      long address,
      long bytes,
      int dmaBuf,
      @Nullable GpuRangeCopier write,
      @Nullable GpuRangeCopier read) {}

  /**
   * The result of registering a range.
   *
   * @param memory the registered range, or null if it was refused. The buffer and its slices are
   *     only for links to other machines. Close it before the range is freed.
   * @param description how the range is used, or why it cannot be
   */
  public record GpuRegistration(@Nullable HostBuffer memory, String description) {}

  private final List<Adapter> adapters;
  private final Settings settings;
  private final @Nullable String gpuBusId;
  private final Log log;

  GpuDirect(List<Adapter> adapters, Settings settings, @Nullable String gpuBusId, Log log) {
    this.adapters = adapters;
    this.settings = settings;
    this.gpuBusId = gpuBusId;
    this.log = log;
  }

  /** Registers a range. All of the rank's ports must pass, since any of them may carry a link. */
  GpuRegistration register(GpuRange range) {
    Region region = Region.onGpu(range.address, range.bytes);
    GpuRegistration result;
    boolean isRequested = false;
    try {
      if (adapters.isEmpty()) {
        throw Errors.system("the rank has no RDMA port");
      }
      adapters.forEach(this::checkDistance);
      isRequested = settings.isSet(Settings.NET_GDR_LEVEL);
      String mechanism = "";
      for (Adapter adapter : adapters) {
        mechanism = registerWith(adapter, region, range);
        selfTest(adapter, adapter.registrations.get(region), range);
      }
      HostBuffer memory = HostBuffer.owning(region, region.memory(), DataType.INT8);
      result = new GpuRegistration(memory, "GPU Direct RDMA Enabled, by " + mechanism);
    } catch (JcclException e) {
      region.close();
      result =
          new GpuRegistration(
              null, "GPU Direct RDMA Disabled: " + e.getMessage() + "; using pinned host memory");
      if (isRequested) {
        Log.warnUserOnce(
            "NCCL_NET_GDR_LEVEL=%s allows GPUDirect, but it does not work here. Using pinned host memory; NCCL_DEBUG=INFO logs the reason"
                .formatted(settings.effectiveText(Settings.NET_GDR_LEVEL)));
      }
    }
    if (range.write != null) {
      log.initInfo(LogSubsystem.NET, "NET/IB : " + result.description);
    }
    return result;
  }

  private void checkDistance(Adapter adapter) {
    PathType limit = settings.get(Settings.NET_GDR_LEVEL);
    PathType pathType = PortDistance.of(adapter.selected().port(), settings, gpuBusId);
    if (limit == PathType.LOC || !pathType.isWithin(limit)) {
      throw Errors.system(
          "the path from the GPU to %s is %s, and NCCL_NET_GDR_LEVEL is %s"
              .formatted(adapter.selected().portName(), pathType, limit));
    }
  }

  /** Registers the range with one adapter, and returns the name of the mechanism that worked. */
  private static String registerWith(Adapter adapter, Region region, GpuRange range) {
    String refusal = "there is no dma-buf";
    if (range.dmaBuf >= 0) {
      try {
        adapter.registrations.add(
            region, adapter.device.registerGpu(range.address, range.bytes, range.dmaBuf));
        return "dma-buf";
      } catch (JcclException e) {
        refusal = String.valueOf(e.getMessage());
      }
    }
    try {
      adapter.registrations.add(region, adapter.device.registerGpu(range.address, range.bytes, -1));
      return "peer memory";
    } catch (JcclException e) {
      throw Errors.system(
          "%s, and as peer memory, which needs the module nvidia-peermem: %s"
              .formatted(refusal, e.getMessage()));
    }
  }

  /**
   * Copies a test pattern in both directions. With an IOMMU or ACS in the path, registration
   * succeeds but the data is misrouted.
   */
  private static void selfTest(Adapter adapter, Registration registration, GpuRange range) {
    if (range.write == null || range.read == null) {
      return;
    }
    int bytes = (int) Math.min(range.bytes, ProbePattern.BYTES);
    MemorySegment host = adapter.loopback.bounce.memory().asSlice(0, bytes);
    for (long offset : new long[] {0, range.bytes - bytes}) {
      MemorySegment outward = ProbePattern.of(MonotonicClock.nanoTime()).asSlice(0, bytes);
      range.write.copy(offset, host.copyFrom(outward));
      host.fill((byte) 0);
      adapter.loopback.copyFromGpu(range.address + offset, registration, bytes);
      boolean wasRead = host.mismatch(outward) < 0;

      MemorySegment inward = ProbePattern.of(~MonotonicClock.nanoTime()).asSlice(0, bytes);
      host.copyFrom(inward);
      adapter.loopback.copyToGpu(range.address + offset, registration, bytes);
      range.read.copy(offset, host.fill((byte) 0));
      if (!wasRead || host.mismatch(inward) >= 0) {
        throw Errors.system(
            "a pattern that %s %s the GPU did not arrive intact; check PCIe ACS and the IOMMU"
                .formatted(adapter.selected().portName(), wasRead ? "wrote to" : "read from"));
      }
    }
  }
}
