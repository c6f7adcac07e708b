package io.jccl.cuda.connect;

import io.jccl.DataType;
import io.jccl.cuda.driver.DeviceRegion;
import io.jccl.cuda.driver.GpuContext;
import io.jccl.cuda.driver.IpcMemory;
import io.jccl.cuda.driver.PinnedMemoryPool;
import io.jccl.memory.CleanupStack;
import io.jccl.memory.HostBuffer;
import io.jccl.memory.Region;
import io.jccl.os.MemoryFile;
import io.jccl.rdma.GpuDirect;
import io.jccl.transport.ProxyLinks;
import org.jspecify.annotations.Nullable;

/**
 * The FIFO slots through which one rank's kernels exchange data with the network. They are in GPU
 * memory if the rank's NICs can access it, and otherwise in pinned host memory.
 *
 * @param address the slots' address for kernels
 * @param memory the same slots as a buffer for links
 */
record NetBuffers(long address, HostBuffer memory) {
  static NetBuffers open(
      GpuInitContext context, ProxyLinks links, long bytes, CleanupStack cleanup) {
    NetBuffers direct = links.mayUseGpuMemory() ? onGpu(context, links, bytes, cleanup) : null;
    return direct != null ? direct : pinned(context, bytes, cleanup);
  }

  static NetBuffers pinned(GpuInitContext context, long bytes, CleanupStack cleanup) {
    DeviceRegion deviceRegion =
        cleanup.own(PinnedMemoryPool.allocate(context.gpu(), bytes), DeviceRegion::close);
    Region region = Region.pinned(deviceRegion.address, bytes);
    cleanup.add(region::close);
    return new NetBuffers(
        deviceRegion.address, HostBuffer.owning(region, region.memory(), DataType.INT8));
  }

  private static @Nullable NetBuffers onGpu(
      GpuInitContext context, ProxyLinks links, long bytes, CleanupStack cleanup) {
    GpuContext device = context.gpu();
    try (IpcMemory allocated = IpcMemory.onGpu(device, bytes)) {
      DeviceRegion deviceRegion = cleanup.own(allocated.region(), DeviceRegion::close);
      GpuDirect.GpuRegistration registration;
      try (MemoryFile dmaBuf = IpcMemory.dmaBuf(device, deviceRegion)) {
        registration =
            links.register(
                new GpuDirect.GpuRange(
                    deviceRegion.address,
                    deviceRegion.bytes,
                    dmaBuf == null ? -1 : dmaBuf.descriptor(),
                    (offset, host) -> device.memory().upload(host, deviceRegion.address + offset),
                    (offset, host) ->
                        device.memory().download(deviceRegion.address + offset, host)));
      }
      HostBuffer memory = registration.memory();
      if (memory == null) {
        deviceRegion.close();
        return null;
      }
      cleanup.add(memory::close);
      return new NetBuffers(deviceRegion.address, memory);
    }
  }
}
