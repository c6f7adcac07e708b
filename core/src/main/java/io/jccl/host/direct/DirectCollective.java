package io.jccl.host.direct;

import static io.jccl.host.SegmentCopy.copy;
import static io.jccl.host.direct.CrossMemoryAttach.isByAddress;
import static io.jccl.os.RawMemory.EVERYTHING;
import static io.jccl.peers.LocalPeers.NO_TICKET;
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
 * Every collective among ranks that can read each other's memory.
 *
 * <p>Buffers are cut into <i>parts</i> by rank, and all parts are worked through together, one
 * <i>chunk</i> of each at a time. For each chunk and each {@link DirectPattern}, there is one
 * round: a rank posts, waits for all posts, and pulls. To post, it either <i>lends</i> its buffer,
 * which is then read where it lies, or <i>stages</i> a copy of the chunk. That choice is each
 * rank's own. If anyone has lent in the last round, a closing round tells them when their buffer is
 * theirs again. Memory that is not shared may yet be lent, by {@link CrossMemoryAttach}.
 *
 * <p>Reductions add in rank order, so the bits depend on neither the rows nor the chunks.
 */
@SuppressWarnings("ReferenceEquality") // rows are singletons
public final class DirectCollective implements Operation, AutoCloseable {
  /** Where staging comes to cost as much as the closing round that a loan needs, 0.15 µs. */
  private static final long LEAST_LOAN_BYTES = 2048;

  /**
   * What one round reads when no stage bounds it. With AVX-512, the JVM copies from 2.5 MB up
   * without first reading what it overwrites.
   */
  private static final long UNSTAGED_BYTES = 32 << 20;

  private static final int CACHE_LINE = 64;

  private final Peers peers;
  private final LocalPeers localPeers;
  private final FailureDetector health;
  private final boolean lends;
  private final int rank; // like all ranks in this class, a seat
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
  private long totalBytes; // all parts together; where a length is shared out, the last run short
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
    rank = localPeers.seat();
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

  /** Takes up a call for {@code bytes} in place of its count, so far into its two buffers. */
  public void start(Call call, long bytes, long sendAt, long recvAt) {
    this.sendAt = sendAt;
    this.recvAt = recvAt;
    DirectPattern first = DirectPattern.of(call.kind, bytes, size);
    if (this.call != call || firstRow != first) { // for the reason that Call.reset gives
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
    boolean borrowed = tickets != NO_TICKET;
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

  /** Goes on to the closing round proper, or back to the start. */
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
      localPeers.reclaim(0);
      localPeers.reclaim(1);
    }
    return Progress.DONE;
  }

  @Override
  public boolean awaits(int peer) {
    if (!posted || !peers.isNeighbour(peer)) {
      return false;
    }
    int seat = peers.layout().seatOf(peer);
    return !roundBuffers.hasArrived(seat) || (roundBuffers.allArrived() && !loanArrived(seat));
  }

  /** Moves on to the next row or chunk, if there is one. */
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
    long ticket = data != null && mayLend() ? lend(data) : NO_TICKET;
    lent = ticket != NO_TICKET;
    hasLent |= lent;
    if (data != null && !lent) {
      stage(data.memory());
    }
    roundBuffers.publish(call, ticket, data != null && lent ? startOf(data, ticket) + dataAt() : 0);
  }

  private long lend(HostBuffer data) {
    long ticket = localPeers.lend(data, roundBuffers.parity());
    return ticket != NO_TICKET ? ticket : cma.lend(call, data, partBytes);
  }

  private long startOf(HostBuffer data, long ticket) {
    return isByAddress(ticket) ? data.start() : localPeers.offsetOf(data);
  }

  private boolean isReadByOthers(int source) {
    boolean isOnlyReader =
        size == 1 || (row.readers() == DirectPattern.Who.ROOT && source == call.peer);
    return row.sources().includes(source, call.peer) && !isOnlyReader;
  }

  /** All ranks get the same answer, since they all see the same posts. */
  private boolean nobodyStages() {
    for (int source = 0; source < size; source++) {
      if (isReadByOthers(source)
          && (source == rank ? !lent : roundBuffers.ticket(source) == NO_TICKET)) {
        return false;
      }
    }
    return true;
  }

  /** This rank's data in this row: null if it is no source, or has reduced into its stage. */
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
      copy(data, dataAt() + offsetOf(part), EVERYTHING, stage, lengthOf(part));
      return;
    }
    for (int reader = 0; reader < size; reader++) {
      if (reader != rank) {
        copy(
            data,
            dataAt() + offsetOf(reader),
            EVERYTHING,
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
      // Starting at different ranks spreads the reads, and this rank's own data needs no wait.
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
          call.type, call.op, EVERYTHING, roundBuffers.nextOutbox(call, chunkBytes), count);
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

  /** The memory in which this rank reads a source's data. */
  private MemorySegment memoryOf(int source) {
    if (source == rank) {
      return requireNonNull(data()).memory();
    }
    long ticket = roundBuffers.ticket(source);
    return ticket == NO_TICKET ? EVERYTHING : requireNonNull(localPeers.borrow(source, ticket));
  }

  /** Where in {@link #memoryOf} the chunk for this rank lies. */
  private long positionIn(int source) {
    if (source != rank && roundBuffers.ticket(source) == NO_TICKET) {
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
    long ticket = peer == rank ? NO_TICKET : roundBuffers.ticket(peer);
    return ticket == NO_TICKET || isByAddress(ticket) || localPeers.borrow(peer, ticket) != null;
  }

  private long stagedBytes() {
    return row.from() == Part.READERS ? chunkBytes * size : chunkBytes;
  }

  /** Where the current chunk of a part starts. */
  private long offsetOf(int part) {
    return part * partBytes + doneBytes;
  }

  /** How long the current chunk of a part is. */
  private long lengthOf(int part) {
    return Math.max(0, Math.min(chunkBytes, totalBytes - offsetOf(part)));
  }

  @Override
  public void close() {
    reducer.close();
  }
}
