package io.jccl.cuda;

import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.atomic.AtomicReferenceArray;
import org.jspecify.annotations.Nullable;

/**
 * Detects two ranks that put the same call on the same stream, by tracking the stream that each
 * rank used last. They would deadlock: the first kernel would wait for the second, which is queued
 * behind it.
 */
final class StreamConflictDetector {
  /** Each rank writes its sequence number in every call, so each gets its own cache lines. */
  private static final int SPACING = 16;

  private final AtomicReferenceArray<GpuStream> streams;
  private final AtomicLongArray sequences;

  StreamConflictDetector(int ranks) {
    streams = new AtomicReferenceArray<>(ranks);
    sequences = new AtomicLongArray(ranks * SPACING);
  }

  /**
   * Records a rank's use of a stream. Call this before {@link #findConflict}, so that if two ranks
   * claim at once, at least one sees the other.
   */
  void claim(int rank, GpuStream stream, long sequence) {
    if (!stream.equals(streams.get(rank))) {
      streams.set(rank, stream);
    }
    sequences.set(rank * SPACING, sequence);
  }

  /**
   * Returns an error message if a peer has already put this call on the stream, and otherwise null.
   */
  @Nullable String findConflict(int rank, GpuStream stream, long sequence) {
    for (int peer = 0; peer < streams.length(); peer++) {
      if (peer != rank
          && stream.isSameAs(streams.get(peer))
          && sequences.get(peer * SPACING) >= sequence
          // The stream is read again, since the sequence number may belong to the peer's next
          // stream.
          && stream.isSameAs(streams.get(peer))) {
        return "rank %d was given %s, where rank %d waits for it; expected a stream for each rank"
            .formatted(rank, stream, peer);
      }
    }
    return null;
  }
}
