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
 * Reads the words in pinned host memory through which the kernels of one call queue report to the
 * host: {@code KernelStatus} in {@code device_comm.cuh}. Kernels write each flag after the words
 * that belong to it.
 */
final class KernelStatus {
  static final int BYTES = 256;

  private static final int FINISHED = 0;
  private static final int FAILED = 8;
  private static final int STALLED_AT = 16;
  private static final int RESUMED_AT = 24;
  private static final int STALLED_CALL = 32; // Each call is a signature and a count.
  private static final int MISMATCHED_PEER = 48; // the peer's rank plus one
  private static final int OWN_CALL = 56;
  private static final int PEER_CALL = 72;
  private static final int AWAITED = 88; // a rank or -1 for each lane of a warp
  private static final int TIMEOUT_NANOS = 216;
  private static final int HOLDS = 224;

  private static final VarHandle WORD = JAVA_LONG.varHandle();

  private final long address;
  private volatile MemorySegment words;

  KernelStatus(MemorySegment pinned) {
    address = pinned.address();
    words = pinned;
  }

  /** Copies the words, so that their last values stay readable after the pinned memory is freed. */
  void detach() {
    words = Arena.ofAuto().allocate(BYTES, 8).copyFrom(words);
  }

  long address() {
    return address;
  }

  long addressOfFinished() {
    return address + FINISHED;
  }

  /** Returns the sequence number of the last call whose kernel has ended, successfully or not. */
  long finished() {
    return read(FINISHED);
  }

  /** Returns the sequence number of the first call whose kernel failed, or 0. */
  long failed() {
    return read(FAILED);
  }

  /**
   * Returns the GPU time at which a kernel last reported that it is still waiting, or 0 if none
   * waits.
   */
  long stalledAt() {
    return read(STALLED_AT);
  }

  /** Returns the GPU time at which the last reported wait ended. */
  long resumedAt() {
    return read(RESUMED_AT);
  }

  /** Returns the call that is waiting, or that waited last. */
  CallRecord stalledCall() {
    return callAt(STALLED_CALL);
  }

  Timeout timeout() {
    return Timeout.ofNanos(read(TIMEOUT_NANOS));
  }

  /** Whether a kernel has begun to hold its stream after a failure. */
  boolean hasHeldStream() {
    return read(HOLDS) != 0;
  }

  /** Returns the ranks that the kernel was waiting for at its last report. */
  IntStream awaited() {
    return Arrays.stream(words.asSlice(AWAITED, 4L * MAX_RANKS).toArray(JAVA_INT))
        .filter(rank -> rank >= 0)
        .sorted()
        .distinct();
  }

  /**
   * Returns the mismatch that the kernel of {@code rank} found between its call and a peer's, or
   * null.
   */
  @Nullable MismatchException mismatch(int rank) {
    int peer = (int) read(MISMATCHED_PEER) - 1;
    return peer < 0 ? null : callAt(OWN_CALL).mismatchWith(rank, callAt(PEER_CALL), peer);
  }

  private CallRecord callAt(int offset) {
    return new CallRecord(read(offset), read(offset + 8), false);
  }

  private long read(long offset) {
    return (long) WORD.getAcquire(words, offset);
  }
}
