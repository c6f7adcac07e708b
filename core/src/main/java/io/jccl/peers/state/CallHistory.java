package io.jccl.peers.state;

import io.jccl.call.Call;
import io.jccl.call.CallRecord;
import io.jccl.os.RawMemory;
import java.lang.invoke.VarHandle;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A rank's last calls, in a ring on its {@link SharedRankState}, where neighbours can read them
 * even if it is stopped or dead. They have no times, since reading the clock would slow a small
 * call by a tenth.
 */
public final class CallHistory {
  private static final int KEPT = 256;

  /** One more than is kept, for the line that is being written. */
  private static final int LINES = KEPT + 1;

  private static final int MADE = 0;
  private static final int COLLECTIVES = 8;
  private static final int RING = 16;

  // A line. Its call is done if the last word repeats the first.
  private static final int SIGNATURE = 0;
  private static final int COUNT = 8;
  private static final int DONE = 16;
  private static final int LINE_BYTES = 24;

  static final int BYTES = RING + LINES * LINE_BYTES;

  private final long address;

  CallHistory(long address) {
    this.address = address;
  }

  /** Notes a call that is being made, which is or follows the rank's {@code collectives}th. */
  public void open(Call call, long collectives) {
    long made = RawMemory.get(address + MADE);
    call.line = (int) (made % LINES);
    long line = line(call.line);
    VarHandle.storeStoreFence(); // a reader that sees these words sees that the old line is lost
    RawMemory.set(line + SIGNATURE, call.signature);
    RawMemory.set(line + COUNT, call.count);
    RawMemory.set(address + COLLECTIVES, collectives);
    RawMemory.setRelease(address + MADE, made + 1);
  }

  /** Notes that a call is done, unless later ones have pushed it out. */
  public void tick(Call call) {
    long line = line(call.line);
    if (RawMemory.get(line + SIGNATURE) == call.signature) {
      RawMemory.set(line + DONE, call.signature);
    }
  }

  /** How many collectives the rank has made. */
  long collectives() {
    return RawMemory.getAcquire(address + COLLECTIVES);
  }

  /** The calls that are kept, oldest first. */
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
