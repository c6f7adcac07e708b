package io.jccl.engine;

import io.jccl.Buffer;
import io.jccl.DataType;
import io.jccl.cuda.GpuRank;
import io.jccl.memory.AbstractBuffer;
import io.jccl.memory.Allocation;
import io.jccl.memory.HostBuffer;
import io.jccl.memory.Region;
import io.jccl.peers.LocalPeers;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** Allocates a rank's buffers, and on close frees those that the user has not closed. */
public final class BufferAllocator implements AutoCloseable {
  private final LocalPeers localPeers;
  private final @Nullable GpuRank gpu;
  private final List<Allocation> allocations = new ArrayList<>();
  private int pruneAtSize = 16;

  public BufferAllocator(LocalPeers localPeers, @Nullable GpuRank gpu) {
    this.localPeers = localPeers;
    this.gpu = gpu;
  }

  public Buffer allocate(DataType type, long count) {
    long bytes = AbstractBuffer.bytesOf(type, count);
    AbstractBuffer buffer;
    if (gpu != null) {
      buffer = gpu.allocate(type, count);
    } else {
      Region region = localPeers.allocate(bytes);
      buffer = HostBuffer.owning(region, region.memory(), type);
    }
    if (allocations.size() == pruneAtSize) {
      allocations.removeIf(Allocation::isClosed);
      pruneAtSize = 2 * allocations.size() + 16;
    }
    allocations.add(Objects.requireNonNull(buffer.allocation()));
    return buffer;
  }

  /** Takes ownership of the parent's allocations, so that this allocator frees them. */
  public void inherit(BufferAllocator parent) {
    allocations.addAll(parent.allocations);
    pruneAtSize += parent.allocations.size();
    parent.allocations.clear();
  }

  @Override
  public void close() {
    allocations.forEach(Allocation::close);
  }
}
