package io.jccl.cuda.connect;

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
import io.jccl.rdma.GpuDirect.GpuRange;
import io.jccl.rdma.GpuDirect.GpuRegistration;
import io.jccl.settings.LogSubsystem;
import io.jccl.trace.Log;
import io.jccl.transport.ProxyLinks;
import java.util.NavigableMap;
import java.util.TreeMap;

/**
 * Allocates the FIFO slots through which one rank's kernels exchange data with the network. They
 * are in GPU memory if the rank's NICs can access it, and otherwise in pinned host memory. Only the
 * rank's calling thread uses it, and after init nothing here waits for a kernel.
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

  /** Each slab as a buffer for links, by its address. */
  private final NavigableMap<Long, HostBuffer> slabs = new TreeMap<>();

  private boolean usesGpuMemory;

  /** Finds out whether the NICs can access GPU memory, by testing a first slab. */
  NetBuffers(GpuInitContext context, ProxyLinks links, CleanupStack cleanup) {
    device = context.gpu();
    log = context.log();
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

  /** Returns new slots to or from a peer, whose address is the same for links and for kernels. */
  HostBuffer allocate(int peer, boolean sends, long bytes) {
    if (usesGpuMemory && links.mayUseGpuMemory(peer, sends)) {
      try {
        return bufferAt(onGpu.allocate(bytes), bytes);
      } catch (JcclException e) {
        stopUsingGpuMemory(e);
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

  private long newGpuSlab(long bytes) {
    DeviceRegion slab = cleanup.own(IpcMemory.unshared(device, bytes), DeviceRegion::close);
    GpuRegistration registration;
    try (MemoryFile dmaBuf = IpcMemory.dmaBuf(device, slab)) {
      registration = links.register(rangeOf(slab, dmaBuf == null ? -1 : dmaBuf.descriptor()));
    }
    HostBuffer memory = registration.memory();
    if (memory == null) {
      slab.close();
      throw Errors.system(registration.description());
    }
    return add(memory);
  }

  /** Only the first slab is tested, because the test's copies could later wait for a kernel. */
  private GpuRange rangeOf(DeviceRegion slab, int dmaBuf) {
    return !slabs.isEmpty()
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
