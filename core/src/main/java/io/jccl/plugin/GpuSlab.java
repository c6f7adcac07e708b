package io.jccl.plugin;

import io.jccl.JcclException;
import io.jccl.os.Errors;
import io.jccl.os.MemoryFile;
import io.jccl.os.NetDevice;
import io.jccl.os.NetPluginContext;
import org.jspecify.annotations.Nullable;

/**
 * A range of GPU memory that holds FIFO slots. Each comm that uses it registers it anew.
 *
 * @param dmaBuf a dma-buf for exactly this range, or null
 */
record GpuSlab(long address, long bytes, @Nullable MemoryFile dmaBuf) implements AutoCloseable {
  /** Registers the range as a dma-buf or, failing that, by its address. */
  long registerWith(NetPluginContext context, long comm) {
    String refusal = "";
    try {
      if (dmaBuf != null) {
        return context.registerDmaBuf(comm, address, bytes, dmaBuf.descriptor());
      }
    } catch (JcclException e) {
      refusal = e.getMessage() + ", and ";
    }
    try {
      return context.register(comm, address, bytes, NetDevice.GPU_MEMORY);
    } catch (JcclException e) {
      throw Errors.system(refusal + e.getMessage());
    }
  }

  @Override
  public void close() {
    if (dmaBuf != null) {
      dmaBuf.close();
    }
  }
}
