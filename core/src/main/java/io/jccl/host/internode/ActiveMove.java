package io.jccl.host.internode;

import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;
import static java.util.Objects.requireNonNull;

import io.jccl.call.CallSignature;
import io.jccl.host.SegmentCopy;
import io.jccl.host.internode.CallSegment.BlockLayout;
import io.jccl.memory.HostBuffer;
import io.jccl.os.RawMemory;
import io.jccl.schedule.BlockRange;
import io.jccl.schedule.Move;
import io.jccl.schedule.Move.MoveKind;
import io.jccl.transport.Link;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * Executes one {@link Move}. Each poll transfers one slice of a <i>run</i> of contiguous blocks.
 */
final class ActiveMove {
  /**
   * The most that one poll transfers, so that the data is still in the cache when it is reduced or
   * relayed.
   */
  static final int SLICE_BYTES = 256 << 10;

  /** The rank at the other end. */
  final int peer;

  /** The next move of the step on the same link and in the same direction. */
  @Nullable ActiveMove next;

  private final ChannelResources resources;
  private final CallSegment segment;
  private final MoveKind kind;
  private final BlockRange from;
  private final BlockRange into;
  private final @Nullable Link link;
  private final @Nullable ActiveMove dependency;

  private boolean started;
  private boolean ended;
  private boolean waiting;
  private long length;
  private long doneBytes;
  private int blocksTaken;
  private long runBytesLeft;
  private long fromOffset;
  private long intoOffset;

  /** The first bytes of an element whose remaining bytes have not arrived. */
  private long fragment;

  private int fragmentBytes;

  ActiveMove(
      ChannelResources resources,
      CallSegment segment,
      Move move,
      int peer,
      @Nullable Link link,
      @Nullable ActiveMove dependency) {
    this.resources = resources;
    this.segment = segment;
    kind = move.kind();
    from = kind == MoveKind.RECEIVE ? move.into() : move.from();
    into = move.range();
    this.peer = peer;
    this.link = link;
    this.dependency = dependency;
  }

  void reset() {
    started = false;
    ended = false;
    waiting = false;
    length = segment.bytesOf(into);
    doneBytes = 0;
    blocksTaken = 0;
  }

  boolean hasEnded() {
    return ended;
  }

  /** Whether the last poll had to wait for the peer. */
  boolean isWaiting() {
    return waiting;
  }

  /** Returns whether the move made progress. */
  boolean poll() {
    waiting = false;
    boolean moved = !started && (dependency == null || dependency.started) && start();
    long allowed = (dependency == null ? length : dependency.doneBytes) - doneBytes;
    if (started && allowed > fragmentBytes) {
      nextRun();

      int transferred = transfer((int) Math.min(Math.min(allowed, runBytesLeft), SLICE_BYTES));
      waiting = transferred == 0;
      moved |= transferred > 0;
    }
    ended = started && doneBytes == length && (dependency == null || dependency.ended) && finish();
    return moved || ended;
  }

  private boolean start() {
    if (link != null && kind == MoveKind.SEND) {
      nextRun();
      long address = length == 0 ? 0 : segment.layoutOf(from).buffer().start() + fromOffset;
      started =
          link.writeHeader(
              segment.call.signature,
              segment.call.count,
              segment.call.fusionOffer,
              address,
              length);
    } else {
      started = link == null || verify(link);
    }
    waiting = !started;
    return started;
  }

  private boolean finish() {
    waiting = link != null && !(kind == MoveKind.SEND ? link.writeTrailer() : link.readTrailer());
    return !waiting;
  }

  private boolean verify(Link source) {
    if (!source.readHeader(length)) {
      return false;
    }
    if (source.signature() != segment.call.signature || source.count() != segment.call.count) {
      throw CallSignature.mismatch(
          resources.rank(),
          segment.call.signature,
          segment.call.count,
          peer,
          source.signature(),
          source.count());
    }
    segment.call.compareOffer(source.fusionOffer());
    return true;
  }

  /** Moves on to the next non-empty run, if the current one is used up and there is another. */
  private void nextRun() {
    while (runBytesLeft == 0 && doneBytes < length) {
      BlockLayout source = segment.layoutOf(from);
      BlockLayout target = segment.layoutOf(into);
      int fromBlock = (from.first() + blocksTaken) % segment.blocks;
      int intoBlock = (into.first() + blocksTaken) % segment.blocks;
      int run =
          Math.min(source.contiguousBlocksFrom(fromBlock), target.contiguousBlocksFrom(intoBlock));
      run = Math.min(run, into.count() - blocksTaken);
      blocksTaken += run;
      runBytesLeft = segment.bytesOf(intoBlock, run);
      fromOffset = source.offsetOf(fromBlock);
      intoOffset = target.offsetOf(intoBlock);
    }
  }

  /** Transfers up to {@code bytes}, and returns how many it did. */
  private int transfer(int bytes) {
    HostBuffer source = segment.layoutOf(from).buffer();
    HostBuffer target = segment.layoutOf(into).buffer();
    return switch (kind) {
      case SEND -> advance(requireNonNull(link).write(source, fromOffset, bytes));
      case RECEIVE -> advance(requireNonNull(link).read(target, intoOffset, bytes));
      case REDUCE -> reduce(source.memory(), target.memory(), bytes);
      case COPY -> {
        if (!isSelfCopy()) {
          SegmentCopy.copy(source.memory(), fromOffset, target.memory(), intoOffset, bytes);
        }
        yield advance(bytes);
      }
    };
  }

  private boolean isSelfCopy() {
    return segment.inPlace
        && from.first() == into.first()
        && from.area() == BlockRange.BufferArea.INPUT
        && into.area() == BlockRange.BufferArea.OUTPUT;
  }

  /**
   * Reduces straight out of the link's buffer if the link has one that can be read in place.
   * Otherwise, and for an element that arrives in two pieces, the data is copied first.
   */
  private int reduce(MemorySegment local, MemorySegment target, int bytes) {
    Link source = requireNonNull(link);
    int available = source.peek();
    if (available <= 0) {
      return available < 0 ? reduceViaCopy(local, target, bytes) : 0;
    }
    int elementBytes = segment.type.byteSize();
    int wholeBytes = Math.min(available, bytes) & -elementBytes;
    if (wholeBytes == 0 || fragmentBytes > 0) {
      return reduceViaCopy(local, target, Math.min(bytes, elementBytes));
    }
    reduceAndAdvance(local, RawMemory.ALL_MEMORY, source.peekAddress(), target, wholeBytes);
    source.skip(wholeBytes);
    return wholeBytes;
  }

  private int reduceViaCopy(MemorySegment local, MemorySegment target, int bytes) {
    HostBuffer receiveBuffer = resources.receiveBuffer();
    Link source = requireNonNull(link);
    long offset =
        (source.senderAlignment() + doneBytes)
            % Link.CACHE_LINE_BYTES; // the sender's alignment; see Link
    receiveBuffer.memory().set(JAVA_LONG_UNALIGNED, offset, fragment);
    int received = source.read(receiveBuffer, offset + fragmentBytes, bytes - fragmentBytes);

    int wholeBytes = (fragmentBytes + received) & -segment.type.byteSize();
    fragmentBytes += received - wholeBytes;
    fragment = receiveBuffer.memory().get(JAVA_LONG_UNALIGNED, offset + wholeBytes);
    if (wholeBytes > 0) {
      reduceAndAdvance(local, receiveBuffer.memory(), offset, target, wholeBytes);
    }
    return received;
  }

  private void reduceAndAdvance(
      MemorySegment local, MemorySegment arrived, long offset, MemorySegment target, int bytes) {
    resources.reducer().setInput(0, local, fromOffset, 1);
    resources.reducer().setInput(1, arrived, offset, 1);
    resources
        .reducer()
        .reduce(segment.type, segment.op, target, intoOffset, bytes / segment.type.byteSize());
    advance(bytes);
  }

  private int advance(int bytes) {
    doneBytes += bytes;
    runBytesLeft -= bytes;
    fromOffset += bytes;
    intoOffset += bytes;
    return bytes;
  }
}
