package io.jccl.host.internode;

import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;
import static java.util.Objects.requireNonNull;

import io.jccl.call.CallSignature;
import io.jccl.host.SegmentCopy;
import io.jccl.host.internode.CallSegment.Area;
import io.jccl.memory.HostBuffer;
import io.jccl.os.RawMemory;
import io.jccl.schedule.BlockRange;
import io.jccl.schedule.Move;
import io.jccl.schedule.Move.Verb;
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

  private final ChannelResources shop;
  private final CallSegment segment;
  private final Verb verb;
  private final BlockRange from;
  private final BlockRange into;
  private final @Nullable Link link;
  private final @Nullable ActiveMove leader;

  private boolean started;
  private boolean ended;
  private boolean waiting;
  private long length;
  private long done;
  private int blocksTaken;
  private long runLeft;
  private long fromAt;
  private long intoAt;

  /** The first bytes of an element whose remaining bytes have not arrived. */
  private long fragment;

  private int fragmentBytes;

  ActiveMove(
      ChannelResources shop,
      CallSegment segment,
      Move move,
      int peer,
      @Nullable Link link,
      @Nullable ActiveMove leader) {
    this.shop = shop;
    this.segment = segment;
    verb = move.verb();
    from = verb == Verb.RECEIVE ? move.into() : move.from();
    into = move.range();
    this.peer = peer;
    this.link = link;
    this.leader = leader;
  }

  void rewind() {
    started = false;
    ended = false;
    waiting = false;
    length = segment.bytesOf(into);
    done = 0;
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
    boolean moved = !started && (leader == null || leader.started) && start();
    long allowed = (leader == null ? length : leader.done) - done;
    if (started && allowed > fragmentBytes) {
      takeRun();

      int passed = carry((int) Math.min(Math.min(allowed, runLeft), SLICE_BYTES));
      waiting = passed == 0;
      moved |= passed > 0;
    }
    ended = started && done == length && (leader == null || leader.ended) && finish();
    return moved || ended;
  }

  private boolean start() {
    if (link != null && verb == Verb.SEND) {
      takeRun();
      long address = length == 0 ? 0 : segment.area(from).buffer().start() + fromAt;
      started = link.writeHeader(segment.signature, segment.count, address, length);
    } else {
      started = link == null || verify(link);
    }
    waiting = !started;
    return started;
  }

  private boolean finish() {
    waiting = link != null && !(verb == Verb.SEND ? link.writeTrailer() : link.readTrailer());
    return !waiting;
  }

  private boolean verify(Link source) {
    if (!source.readHeader(length)) {
      return false;
    }
    if (source.signature() != segment.signature || source.count() != segment.count) {
      throw CallSignature.mismatch(
          shop.rank(), segment.signature, segment.count, peer, source.signature(), source.count());
    }
    return true;
  }

  /** Moves on to the next non-empty run, if the current one is used up and there is another. */
  private void takeRun() {
    while (runLeft == 0 && done < length) {
      Area source = segment.area(from);
      Area target = segment.area(into);
      int fromBlock = (from.first() + blocksTaken) % segment.blocks;
      int intoBlock = (into.first() + blocksTaken) % segment.blocks;
      int run = Math.min(source.runFrom(fromBlock), target.runFrom(intoBlock));
      run = Math.min(run, into.count() - blocksTaken);
      blocksTaken += run;
      runLeft = segment.bytesOf(intoBlock, run);
      fromAt = source.offsetOf(fromBlock);
      intoAt = target.offsetOf(intoBlock);
    }
  }

  /** Transfers up to {@code bytes}, and returns how many it did. */
  private int carry(int bytes) {
    HostBuffer source = segment.area(from).buffer();
    HostBuffer target = segment.area(into).buffer();
    return switch (verb) {
      case SEND -> advance(requireNonNull(link).write(source, fromAt, bytes));
      case RECEIVE -> advance(requireNonNull(link).read(target, intoAt, bytes));
      case REDUCE -> reduce(source.memory(), target.memory(), bytes);
      case COPY -> {
        if (!isOntoItself()) {
          SegmentCopy.copy(source.memory(), fromAt, target.memory(), intoAt, bytes);
        }
        yield advance(bytes);
      }
    };
  }

  private boolean isOntoItself() {
    return segment.inPlace
        && from.first() == into.first()
        && from.area() == BlockRange.Area.INPUT
        && into.area() == BlockRange.Area.OUTPUT;
  }

  /**
   * Reduces straight out of the link's buffer if the link has one that can be read in place.
   * Otherwise, and for an element that arrives in two pieces, the data is copied first.
   */
  private int reduce(MemorySegment with, MemorySegment target, int bytes) {
    Link source = requireNonNull(link);
    int lying = source.peek();
    if (lying <= 0) {
      return lying < 0 ? reduceCopy(with, target, bytes) : 0;
    }
    int each = segment.type.byteSize();
    int whole = Math.min(lying, bytes) & -each;
    if (whole == 0 || fragmentBytes > 0) {
      return reduceCopy(with, target, Math.min(bytes, each));
    }
    fold(with, RawMemory.ALL_MEMORY, source.peekAddress(), target, whole);
    source.skip(whole);
    return whole;
  }

  private int reduceCopy(MemorySegment with, MemorySegment target, int bytes) {
    HostBuffer landing = shop.landing();
    Link source = requireNonNull(link);
    long at =
        (source.senderAlignment() + done)
            % Link.CACHE_LINE_BYTES; // the sender's alignment; see Link
    landing.memory().set(JAVA_LONG_UNALIGNED, at, fragment);
    int received = source.read(landing, at + fragmentBytes, bytes - fragmentBytes);

    int whole = (fragmentBytes + received) & -segment.type.byteSize();
    fragmentBytes += received - whole;
    fragment = landing.memory().get(JAVA_LONG_UNALIGNED, at + whole);
    if (whole > 0) {
      fold(with, landing.memory(), at, target, whole);
    }
    return received;
  }

  private void fold(
      MemorySegment with, MemorySegment arrived, long at, MemorySegment target, int bytes) {
    shop.pair().source(0, with, fromAt, 1);
    shop.pair().source(1, arrived, at, 1);
    shop.pair().reduce(segment.type, segment.op, target, intoAt, bytes / segment.type.byteSize());
    advance(bytes);
  }

  private int advance(int bytes) {
    done += bytes;
    runLeft -= bytes;
    fromAt += bytes;
    intoAt += bytes;
    return bytes;
  }
}
