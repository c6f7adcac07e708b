package io.jccl.peers.state;

import io.jccl.call.Call;
import io.jccl.call.CallRecord;
import io.jccl.os.RawMemory;
import java.lang.invoke.VarHandle;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Records a rank's latest calls in a ring buffer in its {@link SharedRankState}, where local peers
 * can read them even if the rank is stopped or dead. Records have no timestamps, since reading the
 * clock would slow a small call by a tenth.
 */
public final class CallHistory {
  private static final int KEPT = 256;

  /** The ring has one spare entry, for the record that is being written. */
  private static final int LINES = KEPT + 1;

  private static final int MADE = 0;
  private static final int COLLECTIVES = 8;
  private static final int RING = 16;

  // The layout of an entry. Its call is complete if the last word equals the signature.
  private static final int SIGNATURE = 0;
  private static final int COUNT = 8;
  private static final int DONE = 16;
  private static final int LINE_BYTES = 24;

  static final int BYTES = RING + LINES * LINE_BYTES;

  private final long address;

  CallHistory(long address) {
    this.address = address;
  }

  /**
   * Records the start of a call. {@code collectives} counts the rank's collectives so far,
   * including this call if it is one.
   */
  public void open(Call call, long collectives) {
    long made = RawMemory.get(address + MADE);
    call.line = (int) (made % LINES);
    long line = line(call.line);
    VarHandle.storeStoreFence(); // a reader that sees these words sees the old entry as lost
    RawMemory.set(line + SIGNATURE, call.signature);
    RawMemory.set(line + COUNT, call.count);
    RawMemory.set(address + COLLECTIVES, collectives);
    RawMemory.setRelease(address + MADE, made + 1);
  }

  /** Marks a call as complete, unless later calls have overwritten its entry. */
  public void tick(Call call) {
    long line = line(call.line);
    if (RawMemory.get(line + SIGNATURE) == call.signature) {
      RawMemory.set(line + DONE, call.signature);
    }
  }

  /** Returns how many collectives the rank has started. */
  long collectives() {
    return RawMemory.getAcquire(address + COLLECTIVES);
  }

  /** Returns the recorded calls, oldest first. */
  public List<CallRecord> callRecords() {
    return lastNotes(KEPT);
  }

  @Nullable CallRecord last() {
    List<CallRecord> callRecords = lastNotes(1);
    return callRecords.isEmpty() ? null : callRecords.getLast();
  }

  private List<CallRecord> lastNotes(int most) {
    long end = RawMemory.getAcquire(address + MADE);
    long start = Math.max(0, end - most);
    List<CallRecord> callRecords = new ArrayList<>();
    for (long i = start; i < end; i++) {
      long line = line((int) (i % LINES));
      long signature = RawMemory.get(line + SIGNATURE);
      callRecords.add(
          new CallRecord(
              signature, RawMemory.get(line + COUNT), RawMemory.get(line + DONE) == signature));
    }
    VarHandle.loadLoadFence();
    long overwritten = RawMemory.getAcquire(address + MADE) - KEPT - start;
    return callRecords.subList(Math.clamp(overwritten, 0, callRecords.size()), callRecords.size());
  }

  private long line(int index) {
    return address + RING + (long) index * LINE_BYTES;
  }
}
