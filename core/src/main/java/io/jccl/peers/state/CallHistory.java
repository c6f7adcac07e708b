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
  private static final int CAPACITY = 256;

  /** The ring has one spare entry, for the record that is being written. */
  private static final int ENTRIES = CAPACITY + 1;

  private static final int CALL_COUNT = 0;
  private static final int COLLECTIVES = 8;
  private static final int RING = 16;

  // The layout of an entry. Its call is complete if the last word equals the signature.
  private static final int SIGNATURE = 0;
  private static final int COUNT = 8;
  private static final int DONE = 16;
  private static final int ENTRY_BYTES = 24;

  static final int BYTES = RING + ENTRIES * ENTRY_BYTES;

  private final long address;

  CallHistory(long address) {
    this.address = address;
  }

  /**
   * Records the start of a call. {@code collectives} counts the rank's collectives so far,
   * including this call if it is one.
   */
  public void recordStart(Call call, long collectives) {
    long callCount = RawMemory.get(address + CALL_COUNT);
    call.historyIndex = (int) (callCount % ENTRIES);
    long entry = entryAddress(call.historyIndex);
    VarHandle.storeStoreFence(); // a reader that sees these words sees the old entry as lost
    RawMemory.set(entry + SIGNATURE, call.signature);
    RawMemory.set(entry + COUNT, call.count);
    RawMemory.set(address + COLLECTIVES, collectives);
    RawMemory.setRelease(address + CALL_COUNT, callCount + 1);
  }

  /** Marks a call as complete, unless later calls have overwritten its entry. */
  public void recordCompletion(Call call) {
    long entry = entryAddress(call.historyIndex);
    if (RawMemory.get(entry + SIGNATURE) == call.signature) {
      RawMemory.set(entry + DONE, call.signature);
    }
  }

  /** Returns how many collectives the rank has started. */
  long collectives() {
    return RawMemory.getAcquire(address + COLLECTIVES);
  }

  /** Returns the recorded calls, oldest first. */
  public List<CallRecord> callRecords() {
    return lastRecords(CAPACITY);
  }

  @Nullable CallRecord last() {
    List<CallRecord> callRecords = lastRecords(1);
    return callRecords.isEmpty() ? null : callRecords.getLast();
  }

  private List<CallRecord> lastRecords(int maxCount) {
    long end = RawMemory.getAcquire(address + CALL_COUNT);
    long start = Math.max(0, end - maxCount);
    List<CallRecord> callRecords = new ArrayList<>();
    for (long i = start; i < end; i++) {
      long entry = entryAddress((int) (i % ENTRIES));
      long signature = RawMemory.get(entry + SIGNATURE);
      callRecords.add(
          new CallRecord(
              signature, RawMemory.get(entry + COUNT), RawMemory.get(entry + DONE) == signature));
    }
    VarHandle.loadLoadFence();
    long overwritten = RawMemory.getAcquire(address + CALL_COUNT) - CAPACITY - start;
    return callRecords.subList(Math.clamp(overwritten, 0, callRecords.size()), callRecords.size());
  }

  private long entryAddress(int index) {
    return address + RING + (long) index * ENTRY_BYTES;
  }
}
