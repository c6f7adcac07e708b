package io.jccl.engine;

import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.call.Timeout;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Calls that start together and end together: a group, or a single call. It keeps their buffers
 * from being freed meanwhile, and can be filled again once it has ended.
 */
public final class CallBatch {
  /** A call, with what the agenda needs to queue it. */
  static final class Entry {
    final Call call = new Call();
    final CallBatch batch;
    @Nullable Entry next;

    Entry(CallBatch batch) {
      this.batch = batch;
    }
  }

  /** A refused call, and how many calls of the batch come before it. */
  record Gap(int position, RefusedCall call) {}

  /** How background work reports its end; null if the caller waits. */
  public final @Nullable WorkImpl work;

  /** In the order of their positions. */
  final List<Gap> gaps = new ArrayList<>();

  private Entry[] entries = {new Entry(this)};
  private int size;

  /** How many of the calls have started and not yet finished. */
  int unfinished;

  /** The bytes of the calls that have been made. */
  long bytes;

  /** Why it ended, if not well. */
  @Nullable JcclException failure;

  public CallBatch(@Nullable WorkImpl work) {
    this.work = work;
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

  boolean usesGpu() {
    for (int i = 0; i < size; i++) {
      if (call(i).onGpu) {
        return true;
      }
    }
    return false;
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
  void keep(Timeout timeout) {
    call(size).limitTo(timeout);
    call(size).retainBuffers();
    size++;
  }

  /** Notes a call that was refused after those that have been kept. */
  public void refuse(RefusedCall call) {
    gaps.add(new Gap(size, call));
  }

  /** Refuses all calls but the first {@code count}. */
  void refuseFrom(int count, Throwable reason) {
    gaps.replaceAll(gap -> new Gap(Math.min(gap.position, count), gap.call));
    for (int i = count; i < size; i++) {
      gaps.add(new Gap(count, new RefusedCall(call(i).kind, call(i).peer, reason)));
    }
    truncate(count);
  }

  private void truncate(int count) {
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
    if (work != null) {
      work.end(failure);
    }
  }
}
