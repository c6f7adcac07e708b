package io.jccl.engine;

import io.jccl.JcclException;
import io.jccl.call.Call;
import java.util.Arrays;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * Calls that start together and end together: a group, or a single call. It keeps their buffers
 * from being freed meanwhile, and can be filled again once it has ended.
 */
final class Batch {
  /** A call, with what the agenda needs to queue it. */
  static final class Entry {
    final Call call = new Call();
    final Batch batch;
    @Nullable Entry next;

    Entry(Batch batch) {
      this.batch = batch;
    }
  }

  /** How background work reports its end; null if the caller waits. */
  final @Nullable CompletableFuture<@Nullable Void> outcome;

  private Entry[] entries = {new Entry(this)};
  private int size;

  /** How many of the calls have started and not yet finished. */
  int unfinished;

  /** How many calls of this rank had been refused when this batch was made. */
  long refusalsBefore;

  /** The bytes of the calls that have been made. */
  long bytes;

  /** Why it ended, if not well. */
  @Nullable JcclException failure;

  Batch(@Nullable CompletableFuture<@Nullable Void> outcome) {
    this.outcome = outcome;
  }

  int size() {
    return size;
  }

  Entry entry(int index) {
    return entries[index];
  }

  Call call(int index) {
    return entries[index].call;
  }

  /** A blank call to fill, which only joins the batch through {@link #keep}. */
  Call blank() {
    if (size == entries.length) {
      entries = Arrays.copyOf(entries, 2 * size);
      for (int i = size; i < entries.length; i++) {
        entries[i] = new Entry(this);
      }
    }
    return call(size);
  }

  /** Adds the call that {@link #blank} gave, and retains its buffers. */
  void keep() {
    call(size).retainBuffers();
    size++;
  }

  /** Drops all calls but the first {@code count}. */
  void truncate(int count) {
    while (size > count) {
      call(--size).releaseBuffers();
    }
  }

  /** Lets go of the buffers, and tells whoever awaits background work. */
  void end(@Nullable JcclException failure) {
    this.failure = failure;
    unfinished = 0;
    bytes = 0;
    for (int i = 0; i < size; i++) {
      call(i).span.end(failure != null); // if it has not ended before the others
    }
    truncate(0);
    if (outcome != null && failure != null) {
      outcome.completeExceptionally(failure);
    } else if (outcome != null) {
      outcome.complete(null);
    }
  }
}
