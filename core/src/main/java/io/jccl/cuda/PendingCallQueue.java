package io.jccl.cuda;

import org.jspecify.annotations.Nullable;

/**
 * Queues one rank's calls that wait to be launched. It is a growable, lock-free ring for one
 * producer and one consumer at a time.
 */
final class PendingCallQueue {
  private static final class Slot {
    final KernelCallArgs request = new KernelCallArgs();
    volatile boolean full;
    Slot next = this;
  }

  private Slot tail = new Slot();
  private volatile Slot head = tail;

  /** Returns the arguments that the producer fills in before it calls {@link #add}. */
  KernelCallArgs blank() {
    return tail.request;
  }

  /** Publishes the call that was filled in. Returns whether it is the first in the queue. */
  boolean add() {
    Slot added = tail;
    if (added.next == added || added.next.full) {
      Slot more = new Slot();
      more.next = added.next;
      added.next = more;
    }
    tail = added.next;
    added.full = true;
    return head == added;
  }

  /**
   * Returns the first call, or null. Any thread may test for null, but only the consumer may read
   * the call.
   */
  @Nullable KernelCallArgs first() {
    Slot first;
    do {
      first = head;
      if (first.full) {
        return first.request;
      }
    } while (first != head); // The head was removed meanwhile, and more calls may follow.
    return null;
  }

  void removeFirst() {
    Slot first = head;
    head = first.next;
    first.full = false;
  }
}
