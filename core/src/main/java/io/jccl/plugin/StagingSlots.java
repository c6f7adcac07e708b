package io.jccl.plugin;

import static java.util.Objects.requireNonNull;

import io.jccl.plugin.PluginComm.CommMemory;
import org.jspecify.annotations.Nullable;

/**
 * The registered memory through which one end of a byte stream copies its messages, one slot for
 * each request. A plug-in never gets a user's buffer, because a request cannot be cancelled.
 */
final class StagingSlots {
  static final int SLOTS = PluginComm.MAX_REQUESTS;
  static final int SLOT_BYTES = 128 << 10;
  static final int BYTES = SLOTS * SLOT_BYTES;

  private @Nullable CommMemory memory;

  void allocateOnce(PluginComm comm) {
    if (memory == null) {
      memory = comm.allocate(BYTES);
    }
  }

  long addressOf(long message) {
    return requireNonNull(memory).address() + (long) PluginComm.slotOf(message) * SLOT_BYTES;
  }

  /** Posts the comm's next message, in its slot. Returns false if that is not possible yet. */
  boolean post(PluginComm comm, int bytes) {
    return comm.post(requireNonNull(memory), addressOf(comm.posted()), bytes);
  }
}
