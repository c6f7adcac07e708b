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
  private final LastSequenceMap<Allocation> held = new LastSequenceMap<>(); // guarded by this

  synchronized void hold(Call call, long ticket) {
    for (int i = 0; i < call.bufferCount(); i++) {
      AbstractBuffer buffer = call.buffer(i);
      Allocation allocation = buffer == null ? null : buffer.allocation();
      if (buffer != null && allocation != null) {
        if (!held.contains(allocation)) {
          buffer.retain();
        }
        held.put(allocation, ticket);
      }
    }
  }

  /** Takes ownership of memory that serves only one call. */
  synchronized void adopt(Allocation allocation, long ticket) {
    allocation.tryRetain();
    allocation.close();
    held.put(allocation, ticket);
  }

  /**
   * Releases closed memory whose last call has finished. Open memory stays retained, because it is
   * likely to be used again.
   */
  void releaseClosed(long finished) {
    releaseIf((allocation, ticket) -> allocation.isClosed() && ticket <= finished);
  }

  void releaseAll() {
    releaseIf((_, _) -> true);
  }

  private void releaseIf(BiPredicate<Allocation, Long> unused) {
    List<Allocation> released = new ArrayList<>();
    synchronized (this) {
      held.removeIf(
          (allocation, last) -> unused.test(allocation, last) && released.add(allocation));
    }
    released.forEach(Allocation::release); // Freeing is slow, so it runs outside the lock.
  }
}
