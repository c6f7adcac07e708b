package io.jccl.os;

import io.jccl.os.VerbsAbi.Field;
import io.jccl.os.VerbsAbi.Struct;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/** An RDMA completion queue ({@code ibv_cq}). It is read like a cursor, by one thread at a time. */
public final class CompletionQueue implements AutoCloseable {
  private static final int BATCH = 16;

  final long handle;
  private final MemorySegment poll;
  private final MemorySegment notify;
  private final MemorySegment batch =
      Arena.ofAuto().allocate((long) BATCH * Struct.IBV_WC.bytes, Long.BYTES);
  private int count;
  private int index;

  public CompletionQueue(RdmaDevice device, int entries) {
    handle =
        Ibv.IBV_CREATE_CQ.callForPointer(
            "make a completion queue", device.context, entries, 0, device.channel, 0);
    poll = device.function(Field.POLL_CQ);
    notify = device.function(Field.NOTIFY_CQ);
  }

  /** Moves to the next completion. Returns false if there is none. */
  public boolean next() {
    if (++index < count) {
      return true;
    }
    index = 0;
    count = Ibv.callProvider(poll, handle, BATCH, batch.address());
    return count > 0;
  }

  /** Returns whether the last {@link #next} found the queue itself to be broken. */
  public boolean isBroken() {
    return count < 0;
  }

  /** Returns the current completion's work request id. */
  public long id() {
    return Field.WC_ID.get(current());
  }

  /** Returns the immediate value that came with a peer's write. */
  public int immediate() {
    return Field.WC_IMMEDIATE.getInt(current());
  }

  /** Returns the current completion's status as text, or null if it is success. */
  public @Nullable String error() {
    int status = Field.WC_STATUS.getInt(current());
    return status == VerbsAbi.IBV_WC_SUCCESS
        ? null
        : "%s (status %d, vendor error %d)"
            .formatted(
                Ibv.IBV_WC_STATUS_STR.callForString(status),
                status,
                Field.WC_VENDOR_ERROR.getInt(current()));
  }

  private long current() {
    return Struct.IBV_WC.at(batch.address(), index);
  }

  /** Makes the next completion raise an event on the device's completion channel. */
  public void arm() {
    Ibv.callProvider(notify, handle, 0, 0);
  }

  @Override
  public void close() {
    Ibv.IBV_DESTROY_CQ.call(handle);
  }
}
