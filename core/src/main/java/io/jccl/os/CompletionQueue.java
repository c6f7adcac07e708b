package io.jccl.os;

import io.jccl.os.VerbsAbi.Field;
import io.jccl.os.VerbsAbi.Struct;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/** Where an RDMA device reports what it has done. It is a cursor, for one thread at a time. */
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
        Ibv.IBV_CREATE_CQ.make(
            "make a completion queue", device.context, entries, 0, device.channel, 0);
    poll = device.function(Field.POLL_CQ);
    notify = device.function(Field.NOTIFY_CQ);
  }

  /** Moves to the next completion, if there is one. */
  public boolean next() {
    if (++index < count) {
      return true;
    }
    index = 0;
    count = Ibv.callProvider(poll, handle, BATCH, batch.address());
    return count > 0;
  }

  /** Whether the last {@link #next} found the queue itself to be broken. */
  public boolean isBroken() {
    return count < 0;
  }

  /** That of the work request. */
  public long id() {
    return Field.WC_ID.get(current());
  }

  /** The word that came with a peer's write. */
  public int immediate() {
    return Field.WC_IMMEDIATE.getInt(current());
  }

  /** The status in words, unless it is success. */
  public @Nullable String error() {
    int status = Field.WC_STATUS.getInt(current());
    return status == VerbsAbi.IBV_WC_SUCCESS
        ? null
        : "%s (status %d, vendor error %d)"
            .formatted(
                Ibv.IBV_WC_STATUS_STR.text(status),
                status,
                Field.WC_VENDOR_ERROR.getInt(current()));
  }

  private long current() {
    return Struct.IBV_WC.at(batch.address(), index);
  }

  /** Has the next completion raise one of the device's queue events. */
  public void arm() {
    Ibv.callProvider(notify, handle, 0, 0);
  }

  @Override
  public void close() {
    Ibv.IBV_DESTROY_CQ.call(handle);
  }
}
