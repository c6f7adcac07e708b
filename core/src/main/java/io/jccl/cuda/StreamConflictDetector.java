package io.jccl.cuda;

import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.atomic.AtomicReferenceArray;
import org.jspecify.annotations.Nullable;

/**
 * The stream that each rank used last. Two ranks that put one call on one stream would wait for
 * ever: the first for the second, which is queued behind it.
 */
final class StreamConflictDetector {
  /** Each rank writes its ticket in every call, so each has cache lines of its own. */
  private static final int SPACING = 16;

  private final AtomicReferenceArray<GpuStream> streams;
  private final AtomicLongArray tickets;

  StreamConflictDetector(int ranks) {
    streams = new AtomicReferenceArray<>(ranks);
    tickets = new AtomicLongArray(ranks * SPACING);
  }

  /** Comes before {@link #clash}, so that of two ranks that claim at once, one sees the other. */
  void claim(int rank, GpuStream stream, long ticket) {
    if (!stream.equals(streams.get(rank))) {
      streams.set(rank, stream);
    }
    tickets.set(rank * SPACING, ticket);
  }

  /** Why a rank's call would never run on this stream, if a peer has got there first. */
  @Nullable String clash(int rank, GpuStream stream, long ticket) {
    for (int peer = 0; peer < streams.length(); peer++) {
      if (peer != rank
          && stream.isSameAs(streams.get(peer))
          && tickets.get(peer * SPACING) >= ticket
          && stream.isSameAs(streams.get(peer))) { // else the ticket was for its next stream
        return "rank %d was given %s, where rank %d waits for it; expected a stream for each rank"
            .formatted(rank, stream, peer);
      }
    }
    return null;
  }
}
