package io.jccl.memory;

import io.jccl.JcclException;
import io.jccl.os.Pages;
import java.util.ArrayList;
import java.util.List;

/**
 * Allocates buffers that other processes can map, many to a {@link Slab}. Only each slab needs a
 * descriptor, and a mapping in each peer. A new slab is as large as all others together, so there
 * are few. A slab is freed with its last buffer, so a pool needs no closing.
 *
 * <p>A freed range is reused, though peers still map it. That is safe because a peer reads a buffer
 * only during a call, which keeps the buffer from being freed. If the owner leaves such a call by
 * failing, the peer detects the failure after its last read.
 */
public final class SharedPool {
  /** This costs only address space: a slab holds physical memory only for its buffers. */
  private static final long MIN_SLAB_BYTES = 64 << 20;

  private record SlabRange(Slab slab, long offset, long bytes) {}

  private final List<Slab> slabs = new ArrayList<>(); // guarded by this

  /** Allocates zeroed, page-aligned memory of at least one byte. Any thread may free it. */
  public Region allocate(long bytes) {
    Region.checkAvailable(bytes);
    SlabRange range = takeRange(Math.ceilDiv(bytes, Pages.BYTES) * Pages.BYTES);
    try {
      range.slab.reserve(range.offset, range.bytes);
    } catch (JcclException e) {
      returnRange(range); // the kernel has undone its partial reservation
      throw e;
    }
    return Region.partOf(range.slab.region, range.offset, bytes, () -> free(range));
  }

  private synchronized SlabRange takeRange(long bytes) {
    for (Slab slab : slabs) {
      long offset = slab.takeRange(bytes);
      if (offset != Slab.NO_ROOM) {
        return new SlabRange(slab, offset, bytes);
      }
    }
    Slab slab = newSlab(bytes);
    slabs.add(slab);
    return new SlabRange(slab, slab.takeRange(bytes), bytes);
  }

  /** Creates a slab, with less spare room if {@code ulimit -f} or {@code -v} demands it. */
  private Slab newSlab(long minBytes) {
    long wanted = Math.max(MIN_SLAB_BYTES, slabs.stream().mapToLong(Slab::bytes).sum());
    for (; wanted > minBytes; wanted = wanted / 2 & -Pages.BYTES) {
      try {
        return new Slab(wanted);
      } catch (JcclException refused) {
        // Try a smaller size. If the size is not the cause, the last attempt throws the same error.
      }
    }
    return new Slab(minBytes);
  }

  private void free(SlabRange range) {
    range.slab.clear(range.offset, range.bytes);
    returnRange(range);
  }

  private synchronized void returnRange(SlabRange range) {
    range.slab.returnRange(range.offset, range.bytes);
    if (range.slab.isUnused()) {
      slabs.remove(range.slab);
      range.slab.region.close();
    }
  }
}
