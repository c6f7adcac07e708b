package io.jccl.host.direct;

import static io.jccl.host.direct.DirectPattern.PartSelector.OF_READER;
import static io.jccl.host.direct.DirectPattern.PartSelector.OF_SOURCE;
import static io.jccl.host.direct.DirectPattern.PartSelector.WHOLE;
import static io.jccl.host.direct.DirectPattern.RankSet.ALL;
import static io.jccl.host.direct.DirectPattern.RankSet.ROOT;

import io.jccl.call.CallKind;
import org.jspecify.annotations.Nullable;

/**
 * Describes who reads what in one round of a direct collective. Each reader copies or reduces part
 * {@code from} of each source's data into part {@code into} of its own output. Every collective
 * consists of one or two patterns.
 *
 * @param second the second pattern, whose sources offer what they have just reduced; or null
 */
record DirectPattern(
    RankSet readers,
    RankSet sources,
    PartSelector from,
    PartSelector into,
    boolean reduce,
    @Nullable DirectPattern second) {
  enum RankSet {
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
  enum PartSelector {
    WHOLE,
    OF_READER,
    OF_SOURCE;

    int index(int reader, int source) {
      return this == WHOLE ? 0 : this == OF_READER ? reader : source;
    }
  }

  /**
   * The largest all-reduce that two ranks do in one phase. They move the same data between their
   * cores either way, so two phases only win where they save reads from beyond a core's own caches.
   */
  private static final long MAX_ONE_PHASE_PAIR_BYTES = 256 << 10;

  /** The bytes that a rank reads from its peers in about the time of one round. */
  private static final long MAX_ONE_PHASE_READ_BYTES = 16 << 10;

  private static final DirectPattern ALL_REDUCE =
      new DirectPattern(ALL, ALL, WHOLE, WHOLE, true, null);
  private static final DirectPattern REDUCE =
      new DirectPattern(ROOT, ALL, WHOLE, WHOLE, true, null);
  private static final DirectPattern REDUCE_SCATTER =
      new DirectPattern(ALL, ALL, OF_READER, WHOLE, true, null);
  private static final DirectPattern BROADCAST =
      new DirectPattern(ALL, ROOT, WHOLE, WHOLE, false, null);
  private static final DirectPattern ALL_GATHER =
      new DirectPattern(ALL, ALL, WHOLE, OF_SOURCE, false, null);
  private static final DirectPattern ALL_TO_ALL =
      new DirectPattern(ALL, ALL, OF_READER, OF_SOURCE, false, null);
  private static final DirectPattern GATHER =
      new DirectPattern(ROOT, ALL, WHOLE, OF_SOURCE, false, null);
  private static final DirectPattern SCATTER =
      new DirectPattern(ALL, ROOT, OF_READER, WHOLE, false, null);
  private static final DirectPattern TWO_PHASE_ALL_REDUCE = twoPhase(ALL);
  private static final DirectPattern TWO_PHASE_REDUCE = twoPhase(ROOT);

  /**
   * Returns a reduction in two phases: each rank reduces one part, and then {@code readers} gather
   * the parts.
   */
  private static DirectPattern twoPhase(RankSet readers) {
    DirectPattern gather = new DirectPattern(readers, ALL, OF_SOURCE, OF_SOURCE, false, null);
    return new DirectPattern(ALL, ALL, OF_READER, OF_READER, true, gather);
  }

  /**
   * Returns the first pattern of a call. It depends only on the signature and the count, so all
   * ranks choose the same.
   */
  static DirectPattern of(CallKind kind, long bytes, int size) {
    return switch (kind) {
      case ALL_REDUCE -> prefersTwoPhases(bytes, size) ? TWO_PHASE_ALL_REDUCE : ALL_REDUCE;
      case REDUCE -> size > 2 && prefersTwoPhases(bytes, size) ? TWO_PHASE_REDUCE : REDUCE;
      case REDUCE_SCATTER -> REDUCE_SCATTER;
      case BROADCAST -> BROADCAST;
      case ALL_GATHER -> ALL_GATHER;
      case GATHER -> GATHER;
      case SCATTER -> SCATTER;
      case ALL_TO_ALL, ALL_TO_ALL_UNEVEN, BARRIER -> ALL_TO_ALL; // the last two have no data
      case SEND, RECV -> throw new AssertionError(kind);
    };
  }

  /**
   * Whether data is staged in {@link PairBuffers}. A copy for each reader is needless where all
   * read the same, but still gains where it is as large as what that reader has just sent.
   */
  boolean usesPairBuffers(int size) {
    return from == OF_READER
        || (readers == ALL && sources == ALL && (size == 2 || from == OF_SOURCE));
  }

  /** Whether reading every input in full would cost more than the second round that avoids it. */
  private static boolean prefersTwoPhases(long bytes, int size) {
    return size == 2
        ? bytes > MAX_ONE_PHASE_PAIR_BYTES
        : bytes * (size - 1) > MAX_ONE_PHASE_READ_BYTES;
  }
}
