package io.jccl.cuda.connect;

import static java.util.Objects.requireNonNull;

import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.cuda.driver.DeviceRegion;
import io.jccl.cuda.driver.GpuContext;
import io.jccl.cuda.driver.IpcMemory;
import io.jccl.cuda.driver.PinnedMemoryPool;
import io.jccl.memory.CleanupStack;
import io.jccl.memory.HostBuffer;
import io.jccl.memory.Region;
import io.jccl.os.Errors;
import io.jccl.os.MemoryFile;
import io.jccl.peers.Rails;
import io.jccl.rdma.GpuDirect.GpuRange;
import io.jccl.rdma.GpuDirect.GpuRegistration;
import io.jccl.settings.LogSubsystem;
import io.jccl.trace.Log;
import io.jccl.transport.ProxyLinks;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;
import java.util.function.Function;

/**
 * Allocates the FIFO slots through which one rank's kernels exchange data with the network. They
 * are in GPU memory if the rank's NICs can access it, and otherwise in pinned host memory. Those
 * for sends to another rail are on that rail's {@link RailGpu}, if it has one. Only the rank's
 * calling thread uses it, and after init nothing here waits for a kernel.
 */
final class NetBuffers {
  /** The granularity of GPU memory. */
  private static final long SLAB_BYTES = 2 << 20;

  private final GpuContext device;
  private final Log log;
  private final ProxyLinks links;
  private final CleanupStack cleanup;
  private final SlabAllocator onHost = new SlabAllocator(SLAB_BYTES, this::newHostSlab);
  private final SlabAllocator onGpu = new SlabAllocator(SLAB_BYTES, this::newGpuSlab);

  private final Rails rails;

  /** The memory for sends to other rails, by the name of the rail. */
  private final Map<String, SlabAllocator> onRailGpus = new HashMap<>();

  /** Each slab as a buffer for links, by its address. */
  private final NavigableMap<Long, HostBuffer> slabs = new TreeMap<>();

  private boolean usesGpuMemory;

  /** Finds out whether the NICs can access GPU memory, by testing a first slab. */
  NetBuffers(GpuInitContext context, ProxyLinks links, CleanupStack cleanup) {
    device = context.gpu();
    log = context.log();
    rails = requireNonNull(context.peers().remotePeers()).rdmaRails();
    this.links = links;
    this.cleanup = cleanup;
    usesGpuMemory = links.mayUseGpuMemory();
    if (usesGpuMemory) {
      try {
        onGpu.startSlab();
      } catch (JcclException e) {
        stopUsingGpuMemory(e);
      }
    }
  }

  /** Returns whether this rank's GPU and adapter have passed the test of GPUDirect. */
  boolean usesGpuMemory() {
    return usesGpuMemory;
  }

  /**
   * Lets sends to other rails use these GPUs, if a slab on the first passes a test. Each has passed
   * that test with its adapter in its own rank. This is part of init.
   */
  void useRailGpus(List<RailGpu> candidates) {
    for (RailGpu gpu : candidates) {
      try {
        if (links.sendsOnOtherRail(gpu.rank()) && !onRailGpus.containsKey(gpu.rail())) {
          useRailGpu(gpu);
        }
      } catch (JcclException e) {
        if (stopUsingRailGpusUnlessPortFailed(gpu.rank(), e)) {
          return;
        }
      }
    }
  }

  private void useRailGpu(RailGpu gpu) {
    SlabAllocator memory =
        new SlabAllocator(SLAB_BYTES, bytes -> newRailSlab(gpu, bytes, onRailGpus.isEmpty()));
    if (onRailGpus.isEmpty()) {
      memory.startSlab();
    }
    onRailGpus.put(gpu.rail(), memory);
    log.initInfo(
        LogSubsystem.NET,
        "NET/IB : PXN: sends on %s cross NVLink to GPU %d".formatted(gpu.rail(), gpu.ordinal()));
  }

  /** Returns new slots to or from a peer, whose address is the same for links and for kernels. */
  HostBuffer allocate(int peer, boolean sends, long bytes) {
    if (usesGpuMemory && links.mayUseGpuMemory(peer, sends)) {
      try {
        return bufferAt(onGpu.allocate(bytes), bytes);
      } catch (JcclException e) {
        stopUsingGpuMemory(e);
      }
    }
    SlabAllocator onRailGpu = rails.of(peer).map(onRailGpus::get).orElse(null);
    if (sends && onRailGpu != null && links.sendsOnOtherRail(peer)) {
      try {
        return bufferAt(onRailGpu.allocate(bytes), bytes);
      } catch (JcclException e) {
        boolean _ = stopUsingRailGpusUnlessPortFailed(peer, e);
      }
    }
    return bufferAt(onHost.allocate(bytes), bytes);
  }

  long gpuBytes() {
    return onGpu.allocatedBytes();
  }

  private void stopUsingGpuMemory(JcclException cause) {
    usesGpuMemory = false;
    log.initInfo(LogSubsystem.NET, "NET : New slots are in host memory. " + cause.getMessage());
  }

  /**
   * Returns whether it has stopped. If only the port of the peer's rail has failed, links take the
   * rank's own port instead, and the other rails keep their GPUs.
   */
  private boolean stopUsingRailGpusUnlessPortFailed(int peer, JcclException cause) {
    if (!links.sendsOnOtherRail(peer)) {
      return false;
    }
    onRailGpus.clear();
    log.initInfo(LogSubsystem.NET, "NET/IB : PXN is off for new slots. " + cause.getMessage());
    return true;
  }

  private HostBuffer bufferAt(long address, long bytes) {
    HostBuffer slab = slabs.floorEntry(address).getValue();
    return (HostBuffer) slab.slice(address - slab.start(), bytes);
  }

  private long newHostSlab(long bytes) {
    DeviceRegion pinned =
        cleanup.own(PinnedMemoryPool.allocate(device, bytes), DeviceRegion::close);
    Region region = Region.pinned(pinned.address, bytes);
    return add(HostBuffer.owning(region, region.memory(), DataType.INT8));
  }

  /** Only the first slab is tested, because the test's copies could later wait for a kernel. */
  private long newGpuSlab(long bytes) {
    return register(IpcMemory.unshared(device, bytes), slabs.isEmpty(), links::register);
  }

  private long newRailSlab(RailGpu gpu, long bytes, boolean isTested) {
    return register(
        IpcMemory.unsharedOn(gpu.ordinal(), device, bytes),
        isTested,
        range -> links.registerForRail(gpu.rank(), range, gpu.busId()));
  }

  private long register(
      DeviceRegion slab, boolean isTested, Function<GpuRange, GpuRegistration> withAdapter) {
    cleanup.add(slab::close);
    try (MemoryFile dmaBuf = IpcMemory.dmaBuf(device, slab)) {
      GpuRegistration registration =
          withAdapter.apply(rangeOf(slab, dmaBuf == null ? -1 : dmaBuf.descriptor(), isTested));
      HostBuffer memory = registration.memory();
      if (memory == null) {
        throw Errors.system(registration.description());
      }
      return add(memory);
    } catch (JcclException e) {
      slab.close();
      throw e;
    }
  }

  private GpuRange rangeOf(DeviceRegion slab, int dmaBuf, boolean isTested) {
    return !isTested
        ? new GpuRange(slab.address, slab.bytes, dmaBuf, null, null)
        : new GpuRange(
            slab.address,
            slab.bytes,
            dmaBuf,
            (offset, host) -> device.memory().upload(host, slab.address + offset),
            (offset, host) -> device.memory().download(slab.address + offset, host));
  }

  private long add(HostBuffer slab) {
    slabs.put(slab.start(), cleanup.own(slab, HostBuffer::close));
    return slab.start();
  }
}
