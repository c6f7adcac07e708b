package io.jccl.cuda;

import org.jspecify.annotations.Nullable;

/**
 * One rank's requests that wait to be launched: a ring that grows, with one producer and one
 * consumer at a time and no lock between them.
 */
final class PendingCallQueue {
  private static final class Slot {
    final KernelCallArgs request = new KernelCallArgs();
    volatile boolean full;
    Slot next = this;
  }

  private Slot tail = new Slot();
  private volatile Slot head = tail;

  /** For the producer: the request to fill in before {@link #add}. */
  KernelCallArgs blank() {
    return tail.request;
  }

  /** Publishes the blank request. Returns whether none is before it. */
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

  /** Any thread may ask whether there is one, but only the consumer may read it. */
  @Nullable KernelCallArgs first() {
    Slot first;
    do {
      first = head;
      if (first.full) {
        return first.request;
      }
    } while (first != head); // it was removed meanwhile, and more may follow
    return null;
  }

  void removeFirst() {
    Slot first = head;
    head = first.next;
    first.full = false;
  }
}
