package io.jccl.memory;

import io.jccl.JcclException;
import io.jccl.os.Pages;
import java.util.ArrayList;
import java.util.List;

/**
 * Allocates buffers that other processes can map, many to a {@link Slab}. A descriptor, and a
 * mapping in each peer, are needed only for each slab. A new slab is as large as all others
 * together, so there are few. A slab goes with its last buffer, so a pool needs no closing.
 *
 * <p>A freed range is used again, though peers still map it. That is safe because a peer reads a
 * buffer only during a call, which keeps the buffer from being freed. If the owner leaves such a
 * call by failing, the peer sees that after its last read.
 */
public final class SharedPool {
  /** Only address space: a slab holds memory for its buffers alone. */
  private static final long LEAST_SLAB_BYTES = 64 << 20;

  private record Range(Slab slab, long offset, long bytes) {}

  private final List<Slab> slabs = new ArrayList<>(); // guarded by this

  /** Zeroed memory, of at least one byte, that begins a page. Any thread may free it. */
  public Region allocate(long bytes) {
    Region.checkAvailable(bytes);
    Range range = take(Math.ceilDiv(bytes, Pages.BYTES) * Pages.BYTES);
    try {
      range.slab.reserve(range.offset, range.bytes);
    } catch (JcclException e) {
      put(range); // the kernel has undone what it had reserved
      throw e;
    }
    return Region.partOf(range.slab.region, range.offset, bytes, () -> free(range));
  }

  private synchronized Range take(long bytes) {
    for (Slab slab : slabs) {
      long offset = slab.take(bytes);
      if (offset != Slab.NO_ROOM) {
        return new Range(slab, offset, bytes);
      }
    }
    Slab slab = newSlab(bytes);
    slabs.add(slab);
    return new Range(slab, slab.take(bytes), bytes);
  }

  /** Makes do with less room to spare where {@code ulimit -f} or {@code -v} demands it. */
  private Slab newSlab(long least) {
    long wanted = Math.max(LEAST_SLAB_BYTES, slabs.stream().mapToLong(Slab::bytes).sum());
    for (; wanted > least; wanted = wanted / 2 & -Pages.BYTES) {
      try {
        return new Slab(wanted);
      } catch (JcclException refused) {
        // If the size is not the reason, the last attempt throws the same.
      }
    }
    return new Slab(least);
  }

  private void free(Range range) {
    range.slab.clear(range.offset, range.bytes);
    put(range);
  }

  private synchronized void put(Range range) {
    range.slab.put(range.offset, range.bytes);
    if (range.slab.isUnused()) {
      slabs.remove(range.slab);
      range.slab.region.close();
    }
  }
}
