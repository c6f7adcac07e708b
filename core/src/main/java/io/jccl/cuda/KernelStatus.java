package io.jccl.cuda;

import static io.jccl.cuda.KernelSource.MAX_RANKS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.MismatchException;
import io.jccl.call.CallRecord;
import io.jccl.call.Timeout;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.VarHandle;
import java.util.Arrays;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * The words in pinned host memory in which one lane's kernels report: {@code KernelStatus} in
 * {@code board.cuh}. They write each flag after the words that go with it.
 */
final class KernelStatus {
  static final int BYTES = 256;

  private static final int FINISHED = 0;
  private static final int FAILED = 8;
  private static final int LOOKED = 16;
  private static final int RESUMED = 24;
  private static final int STALLED_CALL = 32; // a signature and a count, as are the others
  private static final int DISAGREES = 48; // a rank plus one
  private static final int OWN_CALL = 56;
  private static final int PEER_CALL = 72;
  private static final int AWAITED = 88; // a rank or -1, for each thread of a warp
  private static final int TIMEOUT_NANOS = 216;
  private static final int HOLDS = 224;

  private static final VarHandle WORD = JAVA_LONG.varHandle();

  private final long address;
  private volatile MemorySegment words;

  KernelStatus(MemorySegment pinned) {
    address = pinned.address();
    words = pinned;
  }

  /** Keeps the last values readable, once the memory goes back. */
  void detach() {
    words = Arena.ofAuto().allocate(BYTES, 8).copyFrom(words);
  }

  long address() {
    return address;
  }

  long addressOfFinished() {
    return address + FINISHED;
  }

  /** The ticket of the last call whose kernel has ended, well or not. */
  long finished() {
    return read(FINISHED);
  }

  /** The ticket of the first call whose kernel failed, or 0. */
  long failed() {
    return read(FAILED);
  }

  /** When, by the GPU's clock, a kernel last found itself still waiting; 0 if none waits. */
  long looked() {
    return read(LOOKED);
  }

  /** When a long wait last came to an end. */
  long resumed() {
    return read(RESUMED);
  }

  /** The call that waits, or waited last. */
  CallRecord stalledCall() {
    return callAt(STALLED_CALL);
  }

  Timeout timeout() {
    return Timeout.ofNanos(read(TIMEOUT_NANOS));
  }

  /** Whether a kernel has begun to hold its stream, after a failure. */
  boolean hasHeld() {
    return read(HOLDS) != 0;
  }

  /** For whom it waited when it last looked. */
  IntStream awaited() {
    return Arrays.stream(words.asSlice(AWAITED, 4L * MAX_RANKS).toArray(JAVA_INT))
        .filter(rank -> rank >= 0)
        .sorted()
        .distinct();
  }

  /** What the kernel of {@code rank} found, if it found that a peer's call differs. */
  @Nullable MismatchException mismatch(int rank) {
    int peer = (int) read(DISAGREES) - 1;
    return peer < 0 ? null : callAt(OWN_CALL).against(rank, callAt(PEER_CALL), peer);
  }

  private CallRecord callAt(int offset) {
    return new CallRecord(read(offset), read(offset + 8), false);
  }

  private long read(long offset) {
    return (long) WORD.getAcquire(words, offset);
  }
}
