package io.jccl.transport;

/**
 * A FIFO of slots from one rank to another. The sender claims and publishes; the receiver peeks and
 * releases. Nothing here waits, not even for the connection, which is made on first use.
 */
public interface Link {
  /** What {@link #claim} and {@link #peek} return for "not yet". */
  long NOT_YET = -1;

  /** How many bytes a slot holds. */
  int slotBytes();

  /** The address of the next free slot, to be filled. */
  long claim();

  /** Sends the first {@code bytes} of the claimed slot. */
  void publish(int bytes);

  /** Whether the receiver has released every slot. */
  boolean isDrained();

  /** The address of the oldest slot that has arrived. */
  long peek();

  /** Gives the oldest slot back to the sender. */
  void release();
}
