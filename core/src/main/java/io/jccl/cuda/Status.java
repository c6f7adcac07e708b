package io.jccl.cuda;

import static io.jccl.cuda.Driver.cuMemHostAlloc;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.MismatchException;
import io.jccl.call.Signature;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.VarHandle;
import java.util.ArrayDeque;
import java.util.Deque;
import org.jspecify.annotations.Nullable;

/**
 * The words in pinned host memory through which one rank's kernels and the host talk: {@code
 * Status} in {@code board.cuh}. The host writes the abort word and kernels write the rest, each
 * flag after the words that go with it.
 */
final class Status {
  private static final int FINISHED = 0;
  private static final int FAILED = 8;
  private static final int STALLED = 16;
  private static final int SIGNATURE = 24;
  private static final int COUNT = 32;
  private static final int DISAGREES = 40; // a rank plus one
  private static final int PEER_SIGNATURE = 48;
  private static final int PEER_COUNT = 56;
  private static final int ABORT = 64;
  private static final int BYTES = 128;

  private static final int PAGE_BYTES = 4096;
  private static final int PORTABLE_AND_MAPPED = 3;
  private static final VarHandle WORD = JAVA_LONG.varHandle();

  /**
   * Freeing pinned memory waits for every kernel, so it is reused instead. Guarded by the class.
   */
  private static final Deque<MemorySegment> SPARE = new ArrayDeque<>();

  private final MemorySegment pinned;
  private volatile MemorySegment words;
  private volatile boolean reusable = true;

  Status(GpuDevice device) {
    pinned = take(device).fill((byte) 0);
    words = pinned;
  }

  private static synchronized MemorySegment take(GpuDevice device) {
    if (SPARE.isEmpty()) {
      long page =
          Driver.output(
              out -> device.call(cuMemHostAlloc, out, PAGE_BYTES, PORTABLE_AND_MAPPED, 0));
      for (int at = 0; at < PAGE_BYTES; at += BYTES) {
        SPARE.add(MemorySegment.ofAddress(page + at).reinterpret(BYTES));
      }
    }
    return SPARE.remove();
  }

  /** Gives the memory back, once no kernel can write it. The last values stay readable. */
  void free() {
    words = Arena.ofAuto().allocate(BYTES, 8).copyFrom(pinned);
    synchronized (Status.class) {
      if (reusable) {
        SPARE.add(pinned);
      }
    }
  }

  /** Leaves the words as they are after {@link #free}, for a stream that may still read them. */
  void neverReuse() {
    reusable = false;
  }

  /** The same for the host and for every GPU. */
  long address() {
    return pinned.address();
  }

  long addressOfFinished() {
    return address() + FINISHED;
  }

  /** The ticket of the last call whose kernel has ended, well or not. */
  long finished() {
    return read(FINISHED);
  }

  /** The ticket of the first call whose kernel failed, or 0. */
  long failed() {
    return read(FAILED);
  }

  /** The ticket of the last call whose kernel had to wait for long. */
  long stalled() {
    return read(STALLED);
  }

  long stalledSignature() {
    return read(SIGNATURE);
  }

  long stalledCount() {
    return read(COUNT);
  }

  /** What the kernel of {@code rank} found, if it found that a peer's call differs. */
  @Nullable MismatchException mismatch(int rank) {
    int peer = (int) read(DISAGREES) - 1;
    return peer < 0
        ? null
        : Signature.mismatch(
            rank, read(SIGNATURE), read(COUNT), peer, read(PEER_SIGNATURE), read(PEER_COUNT));
  }

  /** Makes the rank's kernels give up waiting, now and later. */
  void abort() {
    WORD.setVolatile(words, (long) ABORT, 1L);
  }

  private long read(long offset) {
    return (long) WORD.getAcquire(words, offset);
  }
}
