package io.jccl.host.direct;

import static io.jccl.host.SegmentCopy.copy;
import static io.jccl.host.direct.CrossMemoryAttach.isByAddress;
import static io.jccl.os.RawMemory.ALL_MEMORY;
import static io.jccl.peers.LocalPeers.NO_HANDLE;
import static java.util.Objects.requireNonNull;

import io.jccl.call.Call;
import io.jccl.call.Operation;
import io.jccl.call.ReduceOpKind;
import io.jccl.health.FailureDetector;
import io.jccl.host.HostContext;
import io.jccl.host.direct.DirectPattern.Part;
import io.jccl.memory.HostBuffer;
import io.jccl.peers.LocalPeers;
import io.jccl.peers.Peers;
import io.jccl.reduce.Reducer;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * Runs any collective among ranks that can read each other's memory.
 *
 * <p>Buffers are cut into one <i>part</i> per rank, and all parts are processed together, one
 * <i>chunk</i> of each at a time. Each chunk takes one round per {@link DirectPattern}: a rank
 * posts a header, waits for all other headers, and reads from its peers. Before it posts, each rank
 * decides for itself whether to <i>expose</i> its buffer, which peers then read in place, or to
 * copy the chunk into its staging buffer. If any rank has exposed its buffer in the last round, a
 * closing round tells it when the peers have finished reading. Memory that is not shared can still
 * be exposed through {@link CrossMemoryAttach}.
 *
 * <p>Reductions add in rank order, so the bits of a result depend on neither the patterns nor the
 * chunk size.
 */
@SuppressWarnings("ReferenceEquality") // patterns are singletons
public final class DirectCollective implements Operation, AutoCloseable {
  /** The size at which staging costs as much as the closing round that zero-copy needs, 0.15 µs. */
  private static final long LEAST_LOAN_BYTES = 2048;

  /**
   * The most that one round reads when no staging buffer limits it. With AVX-512, the JVM copies
   * 2.5 MB or more without first reading what it overwrites.
   */
  private static final long UNSTAGED_BYTES = 32 << 20;

  private static final int CACHE_LINE = 64;

  private final Peers peers;
  private final LocalPeers localPeers;
  private final FailureDetector health;
  private final boolean lends;
  private final int rank; // all ranks in this class are local ranks
  private final int size;
  private final RoundBuffers roundBuffers;
  private final CrossMemoryAttach cma;
  private final Reducer reducer;
  private final long stageBytes;
  private final long shareBytes;

  private Call call = new Call();
  private DirectPattern firstRow = DirectPattern.of(call.kind, 0, 1);
  private DirectPattern row = firstRow;
  private long sendAt;
  private long recvAt;
  private long partBytes;
  private long totalBytes; // of all parts; the last parts are shorter if one buffer was cut up
  private long chunkBytes;
  private long doneBytes; // of each part
  private boolean posted;
  private boolean closing;
  private boolean lent; // in this round
  private boolean hasLent; // in this call

  public DirectCollective(HostContext context) {
    peers = context.peers();
    localPeers = peers.localPeers();
    health = context.health();
    lends = context.lends();
    rank = localPeers.localRank();
    size = localPeers.size();
    roundBuffers = new RoundBuffers(localPeers);
    cma = new CrossMemoryAttach(context, roundBuffers);
    reducer = new Reducer(size);
    stageBytes = RoundBuffers.stageBytes(size);
    shareBytes = stageBytes / size & -CACHE_LINE;
  }

  @Override
  public void start(Call call) {
    start(call, call.bytes(), 0, 0);
  }

  /**
   * Starts a call on {@code bytes} instead of its own count, at the given byte offsets in its two
   * buffers.
   */
  public void start(Call call, long bytes, long sendAt, long recvAt) {
    this.sendAt = sendAt;
    this.recvAt = recvAt;
    DirectPattern first = DirectPattern.of(call.kind, bytes, size);
    if (this.call != call || firstRow != first) { // a needless store would cost a G1 fence
      this.call = call;
      firstRow = first;
      row = first;
    }
    partBytes = bytes;
    totalBytes = partBytes * size;
    if (row.then() != null) {
      totalBytes = partBytes;
      partBytes = (Math.ceilDiv(totalBytes, size) + CACHE_LINE - 1) & -CACHE_LINE;
    }
    rewind();
  }

  private void rewind() {
    doneBytes = 0;
    chunkBytes = Math.min(partBytes, row.from() == Part.READERS ? shareBytes : stageBytes);
    posted = false;
    closing = false;
  }

  @Override
  public Progress poll() {
    boolean moved = !posted;
    if (!posted) {
      post();
      posted = true;
    }
    if (!roundBuffers.allArrived()) {
      return moved ? Progress.MOVED : Progress.IDLE;
    }
    roundBuffers.prefetchNextHeader(call, stagedBytes());
    if (closing) {
      return cma.areOut() ? takeReceipts() : finish();
    }
    long tickets = roundBuffers.verify(call);
    cma.note(tickets);
    boolean borrowed = tickets != NO_HANDLE;
    if (borrowed && !loansArrived()) {
      return Progress.IDLE;
    }
    if ((borrowed || lent) && firstRow.then() == null && nobodyStages()) {
      chunkBytes = Math.min(partBytes - doneBytes, UNSTAGED_BYTES / size & -CACHE_LINE);
    }

    if (chunkBytes > 0 && row.readers().includes(rank, call.peer)) {
      pull();
    }
    if (borrowed) {
      health.checkLenders();
    }
    posted = false;
    if (nextRound()) {
      return Progress.MOVED;
    }
    closing = lent || borrowed || cma.areOut();
    return closing ? Progress.MOVED : finish();
  }

  /**
   * Handles the acknowledgements: continues with the closing round, or restarts the call if a read
   * failed.
   */
  private Progress takeReceipts() {
    if (!cma.settle()) {
      rewind();
    }
    posted = false;
    return Progress.MOVED;
  }

  private Progress finish() {
    if (hasLent) {
      hasLent = false;
      localPeers.release(0);
      localPeers.release(1);
    }
    return Progress.DONE;
  }

  @Override
  public boolean awaits(int peer) {
    if (!posted || !peers.isLocalPeer(peer)) {
      return false;
    }
    int seat = peers.layout().localRankOf(peer);
    return !roundBuffers.hasArrived(seat) || (roundBuffers.allArrived() && !loanArrived(seat));
  }

  /** Moves on to the next pattern or chunk. Returns false if there is none. */
  private boolean nextRound() {
    DirectPattern then = row.then();
    if (then != null) {
      row = then;
      return true;
    }
    if (row != firstRow) {
      row = firstRow;
    }
    doneBytes += chunkBytes;
    chunkBytes = Math.min(chunkBytes, partBytes - doneBytes);
    return chunkBytes > 0;
  }

  private void post() {
    roundBuffers.advance();
    if (closing) {
      roundBuffers.publish(call, cma.receipt(), 0);
      return;
    }
    HostBuffer data = chunkBytes > 0 && isReadByOthers(rank) ? data() : null;
    long ticket = data != null && mayLend() ? lend(data) : NO_HANDLE;
    lent = ticket != NO_HANDLE;
    hasLent |= lent;
    if (data != null && !lent) {
      stage(data.memory());
    }
    roundBuffers.publish(call, ticket, data != null && lent ? startOf(data, ticket) + dataAt() : 0);
  }

  private long lend(HostBuffer data) {
    long ticket = localPeers.expose(data, roundBuffers.parity());
    return ticket != NO_HANDLE ? ticket : cma.lend(call, data, partBytes);
  }

  private long startOf(HostBuffer data, long ticket) {
    return isByAddress(ticket) ? data.start() : localPeers.offsetOf(data);
  }

  private boolean isReadByOthers(int source) {
    boolean isOnlyReader =
        size == 1 || (row.readers() == DirectPattern.Who.ROOT && source == call.peer);
    return row.sources().includes(source, call.peer) && !isOnlyReader;
  }

  /**
   * Whether every source exposes its buffer. All ranks get the same answer, since they all see the
   * same headers.
   */
  private boolean nobodyStages() {
    for (int source = 0; source < size; source++) {
      if (isReadByOthers(source)
          && (source == rank ? !lent : roundBuffers.ticket(source) == NO_HANDLE)) {
        return false;
      }
    }
    return true;
  }

  /**
   * Returns this rank's data for the current pattern; null if the rank is not a source, or has
   * reduced into its staging buffer.
   */
  private @Nullable HostBuffer data() {
    return (HostBuffer) (row.from() == Part.SOURCES ? call.recv : call.send);
  }

  private long dataAt() {
    return row.from() == Part.SOURCES ? recvAt : sendAt;
  }

  private boolean mayLend() {
    boolean overwritesWhatOthersRead = call.inPlace && row.reduce() && row.from() == Part.WHOLE;
    return chunkBytes * (row.from() == Part.READERS ? size - 1 : 1) >= LEAST_LOAN_BYTES
        && !overwritesWhatOthersRead
        && lends;
  }

  private void stage(MemorySegment data) {
    long stage = roundBuffers.outbox(call, stagedBytes());
    if (row.from() != Part.READERS) {
      int part = row.from().index(rank, rank);
      copy(data, dataAt() + offsetOf(part), ALL_MEMORY, stage, lengthOf(part));
      return;
    }
    for (int reader = 0; reader < size; reader++) {
      if (reader != rank) {
        copy(
            data,
            dataAt() + offsetOf(reader),
            ALL_MEMORY,
            stage + reader * chunkBytes,
            lengthOf(reader));
      }
    }
  }

  private void pull() {
    if (row.reduce()) {
      reduce();
    } else if (row.sources() == DirectPattern.Who.ROOT) {
      copyFrom(call.peer);
    } else {
      // Each rank starts with itself, which spreads the reads over the sources and needs no wait.
      for (int step = 0, source = rank; step < size; step++, source++) {
        copyFrom(source < size ? source : source - size);
      }
    }
  }

  private void reduce() {
    long count = lengthOf(row.from().index(rank, rank)) / call.type.byteSize();
    if (count == 0) {
      return;
    }
    for (int source = 0; source < size; source++) {
      double scalar =
          source == rank || call.op != ReduceOpKind.PRE_MUL_SUM
              ? call.scalar
              : roundBuffers.scalar(source);
      reducer.source(source, memoryOf(source), positionIn(source), scalar);
    }
    if (call.recv instanceof HostBuffer recv) {
      long offset = recvAt + offsetOf(row.into().index(rank, rank));
      reducer.reduce(call.type, call.op, recv.memory(), offset, count);
    } else {
      reducer.reduce(
          call.type, call.op, ALL_MEMORY, roundBuffers.nextOutbox(call, chunkBytes), count);
    }
  }

  private void copyFrom(int source) {
    boolean isThere = source == rank && (call.inPlace || row.from() == Part.SOURCES);
    if (!isThere && call.recv instanceof HostBuffer recv) {
      int part = row.into().index(rank, source);
      long into = recvAt + offsetOf(part);
      if (source != rank && isByAddress(roundBuffers.ticket(source))) {
        cma.read(positionIn(source), recv.memory(), into, lengthOf(part));
      } else {
        copy(memoryOf(source), positionIn(source), recv.memory(), into, lengthOf(part));
      }
    }
  }

  /** Returns the memory in which this rank reads a source's data. */
  private MemorySegment memoryOf(int source) {
    if (source == rank) {
      return requireNonNull(data()).memory();
    }
    long ticket = roundBuffers.ticket(source);
    return ticket == NO_HANDLE ? ALL_MEMORY : requireNonNull(localPeers.map(source, ticket));
  }

  /** Returns the offset in {@link #memoryOf} of the chunk that this rank reads. */
  private long positionIn(int source) {
    if (source != rank && roundBuffers.ticket(source) == NO_HANDLE) {
      long share = row.from() == Part.READERS ? rank * chunkBytes : 0;
      return roundBuffers.staged(source, call, stagedBytes()) + share;
    }
    return (source == rank ? dataAt() : roundBuffers.offset(source))
        + offsetOf(row.from().index(rank, source));
  }

  private boolean loansArrived() {
    for (int peer = 0; peer < size; peer++) {
      if (!loanArrived(peer)) {
        return false;
      }
    }
    return true;
  }

  private boolean loanArrived(int peer) {
    long ticket = peer == rank ? NO_HANDLE : roundBuffers.ticket(peer);
    return ticket == NO_HANDLE || isByAddress(ticket) || localPeers.map(peer, ticket) != null;
  }

  private long stagedBytes() {
    return row.from() == Part.READERS ? chunkBytes * size : chunkBytes;
  }

  /** Returns the offset of a part's current chunk. */
  private long offsetOf(int part) {
    return part * partBytes + doneBytes;
  }

  /** Returns the length of a part's current chunk. */
  private long lengthOf(int part) {
    return Math.max(0, Math.min(chunkBytes, totalBytes - offsetOf(part)));
  }

  @Override
  public void close() {
    reducer.close();
  }
}
