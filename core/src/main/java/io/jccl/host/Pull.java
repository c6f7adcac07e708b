package io.jccl.host;

import static io.jccl.host.Pull.Part.READERS;
import static io.jccl.host.Pull.Part.SOURCES;
import static io.jccl.host.Pull.Part.WHOLE;
import static io.jccl.host.Pull.Who.ALL;
import static io.jccl.host.Pull.Who.ROOT;

import io.jccl.call.CallKind;
import org.jspecify.annotations.Nullable;

/**
 * A row of a direct collective: each reader takes part {@code from} of each source's data into part
 * {@code into} of its own output, copying or reducing. Every collective is one row or two.
 *
 * @param then the second row, whose sources offer what they have just reduced
 */
record Pull(Who readers, Who sources, Part from, Part into, boolean reduce, @Nullable Pull then) {
  enum Who {
    ALL,
    ROOT;

    boolean includes(int rank, int root) {
      return this == ALL || rank == root;
    }
  }

  /** A whole buffer, or the one of its equal parts that has the reader's or the source's rank. */
  enum Part {
    WHOLE,
    READERS,
    SOURCES;

    int index(int reader, int source) {
      return this == WHOLE ? 0 : this == READERS ? reader : source;
    }
  }

  /**
   * Two ranks move as much between their cores either way, so sharing out only wins where it saves
   * reading from DRAM: by 10% at 16 MB, while it loses 15% at 1 MB.
   */
  private static final long PAIR_WHOLE_BYTES = 2 << 20;

  /** What a rank reads from its peers in about the time of a round among them. */
  private static final long PEERS_WHOLE_BYTES = 16 << 10;

  private static final Pull ALL_REDUCE = new Pull(ALL, ALL, WHOLE, WHOLE, true, null);
  private static final Pull REDUCE = new Pull(ROOT, ALL, WHOLE, WHOLE, true, null);
  private static final Pull REDUCE_SCATTER = new Pull(ALL, ALL, READERS, WHOLE, true, null);
  private static final Pull BROADCAST = new Pull(ALL, ROOT, WHOLE, WHOLE, false, null);
  private static final Pull ALL_GATHER = new Pull(ALL, ALL, WHOLE, SOURCES, false, null);
  private static final Pull ALL_TO_ALL = new Pull(ALL, ALL, READERS, SOURCES, false, null);
  private static final Pull GATHER = new Pull(ROOT, ALL, WHOLE, SOURCES, false, null);
  private static final Pull SCATTER = new Pull(ALL, ROOT, READERS, WHOLE, false, null);
  private static final Pull SHARED_ALL_REDUCE = sharedOut(ALL);
  private static final Pull SHARED_REDUCE = sharedOut(ROOT);

  /** Each rank reduces one part, and then {@code readers} gather the parts. */
  private static Pull sharedOut(Who readers) {
    Pull gather = new Pull(readers, ALL, SOURCES, SOURCES, false, null);
    return new Pull(ALL, ALL, READERS, READERS, true, gather);
  }

  /** The first row of a call. It follows from the signature alone, so all ranks choose alike. */
  static Pull of(CallKind kind, long bytes, int size) {
    return switch (kind) {
      case ALL_REDUCE -> worthSharingOut(bytes, size) ? SHARED_ALL_REDUCE : ALL_REDUCE;
      case REDUCE -> size > 2 && worthSharingOut(bytes, size) ? SHARED_REDUCE : REDUCE;
      case REDUCE_SCATTER -> REDUCE_SCATTER;
      case BROADCAST -> BROADCAST;
      case ALL_GATHER -> ALL_GATHER;
      case GATHER -> GATHER;
      case SCATTER -> SCATTER;
      case ALL_TO_ALL, ALL_TO_ALL_UNEVEN, BARRIER -> ALL_TO_ALL; // the last two with no data
      case SEND, RECV -> throw new AssertionError(kind);
    };
  }

  /** Whether reading all inputs whole would cost more than the second round that avoids it. */
  private static boolean worthSharingOut(long bytes, int size) {
    return size == 2 ? bytes > PAIR_WHOLE_BYTES : bytes * (size - 1) > PEERS_WHOLE_BYTES;
  }
}
