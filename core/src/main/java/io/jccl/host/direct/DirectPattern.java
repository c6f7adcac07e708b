package io.jccl.host.direct;

import static io.jccl.host.direct.DirectPattern.Part.READERS;
import static io.jccl.host.direct.DirectPattern.Part.SOURCES;
import static io.jccl.host.direct.DirectPattern.Part.WHOLE;
import static io.jccl.host.direct.DirectPattern.Who.ALL;
import static io.jccl.host.direct.DirectPattern.Who.ROOT;

import io.jccl.call.CallKind;
import org.jspecify.annotations.Nullable;

/**
 * Describes who reads what in one round of a direct collective. Each reader copies or reduces part
 * {@code from} of each source's data into part {@code into} of its own output. Every collective
 * consists of one or two patterns.
 *
 * @param then the second pattern, whose sources offer what they have just reduced; or null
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

  /**
   * Selects the whole buffer, or the one of its equal parts whose index is the reader's or the
   * source's rank.
   */
  enum Part {
    WHOLE,
    READERS,
    SOURCES;

    int index(int reader, int source) {
      return this == WHOLE ? 0 : this == READERS ? reader : source;
    }
  }

  /**
   * The largest all-reduce that two ranks do in one phase. They move the same data between their
   * cores either way, so two phases only win where they save reads from DRAM: they are 10% faster
   * at 16 MB, but 15% slower at 1 MB.
   */
  private static final long PAIR_WHOLE_BYTES = 2 << 20;

  /** The bytes that a rank reads from its peers in about the time of one round. */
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

  /**
   * Returns a reduction in two phases: each rank reduces one part, and then {@code readers} gather
   * the parts.
   */
  private static DirectPattern sharedOut(Who readers) {
    DirectPattern gather = new DirectPattern(readers, ALL, SOURCES, SOURCES, false, null);
    return new DirectPattern(ALL, ALL, READERS, READERS, true, gather);
  }

  /**
   * Returns the first pattern of a call. It depends only on the signature, so all ranks choose the
   * same.
   */
  static DirectPattern of(CallKind kind, long bytes, int size) {
    return switch (kind) {
      case ALL_REDUCE -> worthSharingOut(bytes, size) ? SHARED_ALL_REDUCE : ALL_REDUCE;
      case REDUCE -> size > 2 && worthSharingOut(bytes, size) ? SHARED_REDUCE : REDUCE;
      case REDUCE_SCATTER -> REDUCE_SCATTER;
      case BROADCAST -> BROADCAST;
      case ALL_GATHER -> ALL_GATHER;
      case GATHER -> GATHER;
      case SCATTER -> SCATTER;
      case ALL_TO_ALL, ALL_TO_ALL_UNEVEN, BARRIER -> ALL_TO_ALL; // the last two have no data
      case SEND, RECV -> throw new AssertionError(kind);
    };
  }

  /** Whether reading every input in full would cost more than the second round that avoids it. */
  private static boolean worthSharingOut(long bytes, int size) {
    return size == 2 ? bytes > PAIR_WHOLE_BYTES : bytes * (size - 1) > PEERS_WHOLE_BYTES;
  }
}
