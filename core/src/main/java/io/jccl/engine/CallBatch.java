package io.jccl.engine;

import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.call.Timeout;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Holds calls that start and end together: a group, or a single call. The batch retains their
 * buffers until it ends, and can then be reused.
 */
public final class CallBatch {
  /** A call, with the links that {@link PendingCalls} needs to queue it. */
  static final class BatchEntry {
    final Call call = new Call();
    final CallBatch batch;
    @Nullable BatchEntry next;

    BatchEntry(CallBatch batch) {
      this.batch = batch;
    }
  }

  /** A refused call, and the number of accepted calls that precede it in the batch. */
  record Refusal(int position, RefusedCall call) {}

  /** The handle through which a submitted batch reports its end; null if the caller blocks. */
  public final @Nullable WorkImpl work;

  /** The refused calls, in order of position. */
  final List<Refusal> refusals = new ArrayList<>();

  private BatchEntry[] entries = {new BatchEntry(this)};
  private int size;

  /** The number of calls that have started and not yet finished. */
  int unfinished;

  /** The total size of the calls that have been made. */
  long bytes;

  /** The failure that ended the batch, or null if it succeeded. */
  @Nullable JcclException failure;

  public CallBatch(@Nullable WorkImpl work) {
    this.work = work;
  }

  int size() {
    return size;
  }

  BatchEntry entry(int index) {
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

  /** Returns a pooled call to fill in. The call only joins the batch through {@link #commit}. */
  Call nextCall() {
    if (size == entries.length) {
      entries = Arrays.copyOf(entries, 2 * size);
      for (int i = size; i < entries.length; i++) {
        entries[i] = new BatchEntry(this);
      }
    }
    return call(size);
  }

  /** Adds the call that {@link #nextCall} returned, and retains its buffers. */
  void commit(Timeout timeout) {
    call(size).setTimeout(timeout);
    call(size).retainBuffers();
    size++;
  }

  /** Records a refused call at the current end of the batch. */
  public void refuse(RefusedCall call) {
    refusals.add(new Refusal(size, call));
  }

  /** Refuses all calls except the first {@code count}. */
  void refuseFrom(int count, Throwable reason) {
    refusals.replaceAll(refusal -> new Refusal(Math.min(refusal.position, count), refusal.call));
    for (int i = count; i < size; i++) {
      refusals.add(new Refusal(count, new RefusedCall(call(i).kind, call(i).peer, reason)));
    }
    truncate(count);
  }

  private void truncate(int count) {
    while (size > count) {
      call(--size).releaseBuffers();
    }
  }

  /** Releases the buffers, and completes the handle of a submitted batch. */
  void end(@Nullable JcclException failure) {
    this.failure = failure;
    unfinished = 0;
    bytes = 0;
    for (int i = 0; i < size; i++) {
      // This does nothing if the call finished earlier and ended its own span.
      call(i).span.end(failure != null);
    }
    truncate(0);
    if (work != null) {
      work.end(failure);
    }
  }
}
