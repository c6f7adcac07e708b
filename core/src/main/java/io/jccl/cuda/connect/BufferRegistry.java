package io.jccl.cuda.connect;

import io.jccl.cuda.abi.BufferHandle;
import io.jccl.memory.Allocation;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Lets a rank's local peers reach its user's buffers, for zero-copy. */
public interface BufferRegistry {
  /** Exposes nothing. */
  BufferRegistry NONE = (_, _, _) -> BufferHandle.NONE;

  /**
   * Returns the {@link BufferHandle} of a range, which is {@code NONE} until all local peers can
   * reach it. Only the rank's calling thread calls this, after it has enqueued the call.
   *
   * @param graph null for an eager call. Otherwise the range is exposed now, if it can be, and this
   *     takes what keeps it exposed for as long as the graph lives.
   */
  long handleOf(long address, long bytes, @Nullable Consumer<Allocation> graph);

  /** Follows the last {@link #handleOf} for a group of eager calls, or for a single one. */
  default void endGroup() {}

  /**
   * Exposes a range now, if it can be, and keeps it exposed until the result is run. Any thread may
   * call this.
   */
  default Runnable register(long address, long bytes) {
    return () -> {};
  }

  /** Whether memory that jccl allocates must be exportable, for peers to reach it. */
  default boolean needsExportableMemory() {
    return false;
  }

  /**
   * Returns the address of a local rank's row in the table of mappings, or 0 if there is no table.
   */
  default long mappingsOf(int localRank) {
    return 0;
  }

  /** Returns the GPU memory that the table of mappings takes. */
  default long tableBytes() {
    return 0;
  }

  default void start(KernelActivity activity) {}

  default void stop() {}
}
