package io.jccl.transport;

import io.jccl.memory.FifoSlots;

/**
 * Sends or receives the messages of one end of a FIFO, whose {@link FifoSlots} it was opened with.
 * It may have all offered messages in flight at once. Like a {@link Link}, it never blocks, and
 * just stops making progress if its peer has gone. Only the proxy thread uses it.
 */
public interface SlotLink {
  /** Advances the offered messages, and finishes those that it can. Returns whether any moved. */
  boolean poll();

  /** Whether the finished messages would still arrive if this end were closed now. */
  boolean isFlushed();
}
