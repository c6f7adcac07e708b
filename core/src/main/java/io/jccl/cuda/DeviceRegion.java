package io.jccl.cuda;

import io.jccl.memory.Allocation;
import io.jccl.os.Errors;
import java.lang.foreign.MemorySegment;

/** A range of memory that kernels reach, on a GPU or on the host. It lasts while it is retained. */
final class DeviceRegion extends Allocation {
  final long address;
  final long bytes;
  private final Runnable undo;

  DeviceRegion(long address, long bytes, Runnable undo) {
    this.address = address;
    this.bytes = bytes;
    this.undo = undo;
  }

  /** Zeroed memory on a GPU, for this process alone. */
  static DeviceRegion pooled(GpuDevice device, long bytes) {
    long address = device.memory().allocate(bytes);
    return new DeviceRegion(address, bytes, () -> device.memory().free(address));
  }

  /** Of memory on the host. */
  MemorySegment segment() {
    return MemorySegment.ofAddress(address).reinterpret(bytes);
  }

  /** The same memory, for another owner to close. */
  DeviceRegion share() {
    if (!tryRetain()) {
      throw Errors.usage("a rank of this process closed while its peers were still connecting");
    }
    return new DeviceRegion(address, bytes, this::release);
  }

  @Override
  protected void free() {
    undo.run();
  }
}
