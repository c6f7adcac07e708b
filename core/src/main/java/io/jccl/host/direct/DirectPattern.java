package io.jccl.host.direct;

import static io.jccl.host.direct.DirectPattern.Part.READERS;
import static io.jccl.host.direct.DirectPattern.Part.SOURCES;
import static io.jccl.host.direct.DirectPattern.Part.WHOLE;
import static io.jccl.host.direct.DirectPattern.Who.ALL;
import static io.jccl.host.direct.DirectPattern.Who.ROOT;

import io.jccl.call.CallKind;
import org.jspecify.annotations.Nullable;

/**
 * A row of a direct collective: each reader takes part {@code from} of each source's data into part
 * {@code into} of its own output, copying or reducing. Every collective is one row or two.
 *
 * @param then the second row, whose sources offer what they have just reduced
 */
record DirectPattern(
    Who readers, Who sources, Part from, Part into, boolean reduce, @Nullable DirectPattern then) {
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

  private static final DirectPattern ALL_REDUCE =
      new DirectPattern(ALL, ALL, WHOLE, WHOLE, true, null);
  private static final DirectPattern REDUCE =
      new DirectPattern(ROOT, ALL, WHOLE, WHOLE, true, null);
  private static final DirectPattern REDUCE_SCATTER =
      new DirectPattern(ALL, ALL, READERS, WHOLE, true, null);
  private static final DirectPattern BROADCAST =
      new DirectPattern(ALL, ROOT, WHOLE, WHOLE, false, null);
  private static final DirectPattern ALL_GATHER =
      new DirectPattern(ALL, ALL, WHOLE, SOURCES, false, null);
  private static final DirectPattern ALL_TO_ALL =
      new DirectPattern(ALL, ALL, READERS, SOURCES, false, null);
  private static final DirectPattern GATHER =
      new DirectPattern(ROOT, ALL, WHOLE, SOURCES, false, null);
  private static final DirectPattern SCATTER =
      new DirectPattern(ALL, ROOT, READERS, WHOLE, false, null);
  private static final DirectPattern SHARED_ALL_REDUCE = sharedOut(ALL);
  private static final DirectPattern SHARED_REDUCE = sharedOut(ROOT);

  /** Each rank reduces one part, and then {@code readers} gather the parts. */
  private static DirectPattern sharedOut(Who readers) {
    DirectPattern gather = new DirectPattern(readers, ALL, SOURCES, SOURCES, false, null);
    return new DirectPattern(ALL, ALL, READERS, READERS, true, gather);
  }

  /** The first row of a call. It follows from the signature alone, so all ranks choose alike. */
  static DirectPattern of(CallKind kind, long bytes, int size) {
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
