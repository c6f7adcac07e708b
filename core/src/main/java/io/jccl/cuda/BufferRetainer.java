package io.jccl.cuda;

import io.jccl.call.Call;
import io.jccl.memory.AbstractBuffer;
import io.jccl.memory.Allocation;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BiPredicate;

/**
 * Keeps the memory of one rank's calls allocated, even if the user closes a buffer meanwhile. A
 * call only ends once its peers are done with its buffers, so this protects the peers' kernels too.
 */
final class BufferRetainer {
  private final LastSequenceMap<Allocation> retained = new LastSequenceMap<>(); // guarded by this

  synchronized void retain(Call call, long sequence) {
    for (int i = 0; i < call.bufferCount(); i++) {
      AbstractBuffer buffer = call.buffer(i);
      Allocation allocation = buffer == null ? null : buffer.allocation();
      if (buffer != null && allocation != null) {
        if (!retained.contains(allocation)) {
          buffer.retain();
        }
        retained.put(allocation, sequence);
      }
    }
  }

  /** Takes ownership of memory that serves only one call. */
  synchronized void adopt(Allocation allocation, long sequence) {
    allocation.tryRetain();
    allocation.close();
    retained.put(allocation, sequence);
  }

  /**
   * Releases closed memory whose last call has finished. Open memory stays retained, because it is
   * likely to be used again.
   */
  void releaseClosed(long finished) {
    releaseIf((allocation, sequence) -> allocation.isClosed() && sequence <= finished);
  }

  void releaseAll() {
    releaseIf((_, _) -> true);
  }

  private void releaseIf(BiPredicate<Allocation, Long> unused) {
    List<Allocation> released = new ArrayList<>();
    synchronized (this) {
      retained.removeIf(
          (allocation, last) -> unused.test(allocation, last) && released.add(allocation));
    }
    released.forEach(Allocation::release); // Freeing is slow, so it runs outside the lock.
  }
}
