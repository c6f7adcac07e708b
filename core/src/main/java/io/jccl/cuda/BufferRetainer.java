package io.jccl.cuda;

import io.jccl.call.Call;
import io.jccl.memory.AbstractBuffer;
import io.jccl.memory.Allocation;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BiPredicate;

/**
 * Keeps the memory of one rank's calls alive, though its buffer be closed meanwhile. A call only
 * ends once its peers are done with its buffers, so this covers their kernels too.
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

  /** Takes over memory that serves one call. */
  synchronized void adopt(Allocation allocation, long ticket) {
    allocation.tryRetain();
    allocation.close();
    held.put(allocation, ticket);
  }

  /** Lets go of closed memory whose last call has finished. Open memory is likely to come again. */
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
    released.forEach(Allocation::release); // outside the lock: freeing is slow
  }
}
