package io.jccl.cuda;

import io.jccl.DataType;
import io.jccl.memory.CleanupStack;
import io.jccl.memory.HostBuffer;
import io.jccl.memory.Region;
import io.jccl.os.MemoryFile;
import io.jccl.rdma.GpuDirect;
import io.jccl.transport.ProxyLinks;
import org.jspecify.annotations.Nullable;

/**
 * The slots through which one rank's kernels and the network trade data: on the GPU if the rank's
 * adapters can reach them there, and otherwise in pinned host memory.
 *
 * @param address where kernels find them
 * @param memory how links do
 */
record Dock(long address, HostBuffer memory) {
  static Dock open(Applicant applicant, ProxyLinks links, long bytes, CleanupStack cleanup) {
    Dock direct = links.mayUseGpuMemory() ? onGpu(applicant, links, bytes, cleanup) : null;
    if (direct != null) {
      return direct;
    }
    Window window = cleanup.own(Pinned.take(applicant.gpu(), bytes), Window::close);
    Region region = Region.pinned(window.address, bytes);
    cleanup.add(region::close);
    return new Dock(window.address, HostBuffer.owning(region, region.memory(), DataType.INT8));
  }

  private static @Nullable Dock onGpu(
      Applicant applicant, ProxyLinks links, long bytes, CleanupStack cleanup) {
    GpuDevice device = applicant.gpu();
    try (Shareable made = Shareable.onGpu(device, bytes)) {
      Window window = cleanup.own(made.window(), Window::close);
      GpuDirect.Verdict verdict;
      try (MemoryFile dmaBuf = Shareable.dmaBuf(device, window)) {
        verdict =
            links.register(
                new GpuDirect.Range(
                    window.address,
                    window.bytes,
                    dmaBuf == null ? -1 : dmaBuf.descriptor(),
                    (offset, host) -> device.memory().upload(host, window.address + offset),
                    (offset, host) -> device.memory().download(window.address + offset, host)));
      }
      HostBuffer memory = verdict.memory();
      if (memory == null) {
        window.close();
        return null;
      }
      cleanup.add(memory::close);
      return new Dock(window.address, memory);
    }
  }
}
