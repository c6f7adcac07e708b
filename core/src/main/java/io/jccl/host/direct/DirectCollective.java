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
import io.jccl.host.direct.DirectPattern.PartSelector;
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
 * copy the chunk into staging buffers. If any rank has exposed its buffer in the last round, a
 * closing round tells it when the peers have finished reading. Memory that is not shared can still
 * be exposed through {@link CrossMemoryAttach}.
 *
 * <p>Reductions add in rank order, so the bits of a result depend on neither the patterns nor the
 * chunk size.
 */
@SuppressWarnings("ReferenceEquality") // patterns are singletons
public final class DirectCollective implements Operation, AutoCloseable {
  /** The size at which staging costs as much as the closing round that zero-copy needs. */
  private static final long MIN_ZERO_COPY_BYTES = 4096;

  /**
   * The most that one round reads when no staging buffer limits it. With AVX-512, the JVM copies
   * 2.5 MB or more without first reading what it overwrites.
   */
  private static final long MAX_ZERO_COPY_ROUND_BYTES = 32 << 20;

  private static final int CACHE_LINE = 64;

  private final Peers peers;
  private final LocalPeers localPeers;
  private final FailureDetector failureDetector;
  private final boolean allowsZeroCopy;
  private final int localRank; // all ranks in this class are local ranks
  private final int localSize;
  private final RoundBuffers roundBuffers;
  private final CrossMemoryAttach cma;
  private final Reducer reducer;
  private final long stagingBytes;
  private final long stagingBytesPerReader;

  private Call call = new Call();
  private DirectPattern firstPattern = DirectPattern.of(call.kind, 0, 1);
  private DirectPattern pattern = firstPattern;
  private long sendOffset;
  private long recvOffset;
  private long partBytes;
  private long totalBytes; // of all parts; the last parts are shorter if one buffer was cut up
  private long chunkBytes;
  private long doneBytes; // of each part
  private boolean posted;
  private boolean closing;
  private boolean exposed; // in this round
  private boolean peerExposed; // in this round
  private boolean usesPairBuffers; // in this round
  private boolean hasExposed; // in this call

  public DirectCollective(HostContext context) {
    peers = context.peers();
    localPeers = peers.localPeers();
    failureDetector = context.failureDetector();
    allowsZeroCopy = context.allowsZeroCopy();
    localRank = localPeers.localRank();
    localSize = localPeers.size();
    roundBuffers = new RoundBuffers(localPeers);
    cma = new CrossMemoryAttach(context, roundBuffers);
    reducer = new Reducer(localSize);
    stagingBytes = RoundBuffers.stagingBytes(localSize);
    stagingBytesPerReader = PairBuffers.shareBytes(localSize);
  }

  @Override
  public void start(Call call) {
    start(call, call.bytes(), 0, 0);
  }

  /**
   * Starts a call on {@code bytes} instead of its own count, at the given byte offsets in its two
   * buffers.
   */
  public void start(Call call, long bytes, long sendOffset, long recvOffset) {
    this.sendOffset = sendOffset;
    this.recvOffset = recvOffset;
    DirectPattern first = DirectPattern.of(call.kind, bytes, localSize);
    if (this.call != call || firstPattern != first) { // a needless store would cost a G1 fence
      this.call = call;
      firstPattern = first;
      pattern = first;
    }
    partBytes = bytes;
    totalBytes = partBytes * localSize;
    if (pattern.second() != null) {
      totalBytes = partBytes;
      partBytes = (Math.ceilDiv(totalBytes, localSize) + CACHE_LINE - 1) & -CACHE_LINE;
    }
    restart();
  }

  private void restart() {
    doneBytes = 0;
    chunkBytes =
        Math.min(
            partBytes,
            pattern.from() == PartSelector.OF_READER ? stagingBytesPerReader : stagingBytes);
    posted = false;
    closing = false;
  }

  @Override
  public PollResult poll() {
    boolean moved = !posted;
    if (!posted) {
      postHeader();
      posted = true;
    }
    if (!roundBuffers.allArrived()) {
      return moved ? PollResult.MOVED : PollResult.IDLE;
    }
    roundBuffers.prefetchNextHeader(call, stagedBytes());
    if (closing) {
      return cma.needsAck() ? handleAcks() : finish();
    }
    long handles = roundBuffers.verify(call);
    cma.recordHandles(handles);
    peerExposed = handles != NO_HANDLE;
    if (peerExposed && !allMapped()) {
      return PollResult.IDLE;
    }
    if ((peerExposed || exposed) && firstPattern.second() == null && allSourcesExpose()) {
      chunkBytes =
          Math.min(partBytes - doneBytes, MAX_ZERO_COPY_ROUND_BYTES / localSize & -CACHE_LINE);
    }

    if (chunkBytes > 0 && pattern.readers().includes(localRank, call.peer)) {
      readSources();
    }
    if (peerExposed) {
      failureDetector.checkBufferOwners();
    }
    posted = false;
    if (nextRound()) {
      return PollResult.MOVED;
    }
    closing = exposed || peerExposed || cma.needsAck();
    return closing ? PollResult.MOVED : finish();
  }

  /**
   * Handles the acknowledgements: continues with the closing round, or restarts the call if a read
   * failed.
   */
  private PollResult handleAcks() {
    if (!cma.release()) {
      restart();
    }
    posted = false;
    return PollResult.MOVED;
  }

  private PollResult finish() {
    if (hasExposed) {
      hasExposed = false;
      localPeers.release(0);
      localPeers.release(1);
    }
    return PollResult.DONE;
  }

  @Override
  public boolean awaits(int peer) {
    if (!posted || !peers.isLocalPeer(peer)) {
      return false;
    }
    int peerLocalRank = peers.layout().localRankOf(peer);
    return !roundBuffers.hasArrived(peerLocalRank)
        || (roundBuffers.allArrived() && !isMapped(peerLocalRank));
  }

  /** Moves on to the next pattern or chunk. Returns false if there is none. */
  private boolean nextRound() {
    DirectPattern second = pattern.second();
    if (second != null) {
      pattern = second;
      return true;
    }
    if (pattern != firstPattern) {
      pattern = firstPattern;
    }
    doneBytes += chunkBytes;
    chunkBytes = Math.min(chunkBytes, partBytes - doneBytes);
    return chunkBytes > 0;
  }

  private void postHeader() {
    roundBuffers.advance();
    if (closing) {
      roundBuffers.publish(call, cma.ack(), 0, 0);
      return;
    }
    boolean isInline = RoundBuffers.isInline(call, stagedBytes());
    usesPairBuffers = chunkBytes > 0 && !isInline && pattern.usesPairBuffers(localSize);
    if (usesPairBuffers) {
      roundBuffers.pairBuffers.swap();
    }
    HostBuffer data = chunkBytes > 0 && isReadByOthers(localRank) ? data() : null;
    long handle = data != null && mayExpose() ? expose(data) : NO_HANDLE;
    exposed = handle != NO_HANDLE;
    hasExposed |= exposed;
    if (data != null && !exposed) {
      copyToStaging(data.memory());
    }
    long offset = data != null && exposed ? startOf(data, handle) + dataOffset() : 0;
    roundBuffers.publish(call, handle, offset, isInline && !exposed ? stagedBytes() : 0);
  }

  private long expose(HostBuffer data) {
    long handle = localPeers.expose(data, roundBuffers.parity());
    return handle != NO_HANDLE ? handle : cma.expose(call, data, partBytes);
  }

  private long startOf(HostBuffer data, long handle) {
    return isByAddress(handle) ? data.start() : localPeers.offsetOf(data);
  }

  private boolean isReadByOthers(int source) {
    boolean isOnlyReader =
        localSize == 1 || (pattern.readers() == DirectPattern.RankSet.ROOT && source == call.peer);
    return pattern.sources().includes(source, call.peer) && !isOnlyReader;
  }

  /**
   * Whether every source exposes its buffer. All ranks get the same answer, since they all see the
   * same headers.
   */
  private boolean allSourcesExpose() {
    for (int source = 0; source < localSize; source++) {
      if (isReadByOthers(source)
          && (source == localRank ? !exposed : roundBuffers.handle(source) == NO_HANDLE)) {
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
    return (HostBuffer) (pattern.from() == PartSelector.OF_SOURCE ? call.recv : call.send);
  }

  private long dataOffset() {
    return pattern.from() == PartSelector.OF_SOURCE ? recvOffset : sendOffset;
  }

  private boolean mayExpose() {
    boolean overwritesWhatOthersRead =
        call.inPlace && pattern.reduce() && pattern.from() == PartSelector.WHOLE;
    return chunkBytes * (pattern.from() == PartSelector.OF_READER ? localSize - 1 : 1)
            >= MIN_ZERO_COPY_BYTES
        && !overwritesWhatOthersRead
        && allowsZeroCopy;
  }

  private void copyToStaging(MemorySegment data) {
    if (!usesPairBuffers && pattern.from() != PartSelector.OF_READER) {
      stage(data, localRank, roundBuffers.stagingAddress(call, chunkBytes));
      return;
    }
    for (int reader = 0; reader < localSize; reader++) {
      if (reader != localRank) {
        long staging =
            usesPairBuffers
                ? roundBuffers.pairBuffers.to(reader)
                : roundBuffers.stagingAddress(call, stagedBytes()) + reader * chunkBytes;
        stage(data, reader, staging);
      }
    }
  }

  private void stage(MemorySegment data, int reader, long address) {
    int part = pattern.from().index(reader, localRank);
    copy(data, dataOffset() + offsetOf(part), ALL_MEMORY, address, lengthOf(part));
  }

  private void readSources() {
    if (pattern.reduce()) {
      reduce();
    } else if (pattern.sources() == DirectPattern.RankSet.ROOT) {
      copyFrom(call.peer);
    } else {
      // Each rank starts with itself, which spreads the reads over the sources and needs no wait.
      for (int step = 0, source = localRank; step < localSize; step++, source++) {
        copyFrom(source < localSize ? source : source - localSize);
      }
    }
  }

  private void reduce() {
    long count = lengthOf(pattern.from().index(localRank, localRank)) / call.type.byteSize();
    if (count == 0) {
      return;
    }
    for (int source = 0; source < localSize; source++) {
      double scalar =
          source == localRank || call.op != ReduceOpKind.PRE_MUL_SUM
              ? call.scalar
              : roundBuffers.scalar(source);
      reducer.setInput(source, memoryOf(source), positionIn(source), scalar);
    }
    if (call.recv instanceof HostBuffer recv) {
      long offset = recvOffset + offsetOf(pattern.into().index(localRank, localRank));
      reducer.reduce(call.type, call.op, recv.memory(), offset, count);
    } else {
      reducer.reduce(
          call.type, call.op, ALL_MEMORY, roundBuffers.nextStagingAddress(call, chunkBytes), count);
    }
  }

  private void copyFrom(int source) {
    boolean isAlreadyInOutput =
        source == localRank && (call.inPlace || pattern.from() == PartSelector.OF_SOURCE);
    if (!isAlreadyInOutput && call.recv instanceof HostBuffer recv) {
      int part = pattern.into().index(localRank, source);
      long into = recvOffset + offsetOf(part);
      if (source != localRank && isByAddress(handleOf(source))) {
        cma.read(source, positionIn(source), recv.memory(), into, lengthOf(part));
      } else {
        copy(memoryOf(source), positionIn(source), recv.memory(), into, lengthOf(part));
      }
    }
  }

  /** Returns the memory in which this rank reads a source's data. */
  private MemorySegment memoryOf(int source) {
    if (source == localRank) {
      return requireNonNull(data()).memory();
    }
    long handle = handleOf(source);
    return handle == NO_HANDLE ? ALL_MEMORY : requireNonNull(localPeers.map(source, handle));
  }

  /** Returns the offset in {@link #memoryOf} of the chunk that this rank reads. */
  private long positionIn(int source) {
    if (source != localRank && handleOf(source) == NO_HANDLE) {
      if (usesPairBuffers) {
        return roundBuffers.pairBuffers.from(source);
      }
      long share = pattern.from() == PartSelector.OF_READER ? localRank * chunkBytes : 0;
      return roundBuffers.peerStagingAddress(source, call, stagedBytes()) + share;
    }
    return (source == localRank ? dataOffset() : roundBuffers.offset(source))
        + offsetOf(pattern.from().index(localRank, source));
  }

  private long handleOf(int peer) {
    return peerExposed ? roundBuffers.handle(peer) : NO_HANDLE;
  }

  private boolean allMapped() {
    for (int peer = 0; peer < localSize; peer++) {
      if (!isMapped(peer)) {
        return false;
      }
    }
    return true;
  }

  private boolean isMapped(int peer) {
    long handle = peer == localRank ? NO_HANDLE : roundBuffers.handle(peer);
    return handle == NO_HANDLE || isByAddress(handle) || localPeers.map(peer, handle) != null;
  }

  private long stagedBytes() {
    return pattern.from() == PartSelector.OF_READER ? chunkBytes * localSize : chunkBytes;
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
