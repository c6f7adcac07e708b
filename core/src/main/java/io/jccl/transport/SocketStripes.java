package io.jccl.transport;

import io.jccl.memory.FifoSlots;
import io.jccl.memory.HostBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/**
 * Spreads the long messages of one end of a FIFO over several sockets. Each <i>stripe</i> carries
 * an equal share of every such message, on one of the {@link SocketThreads}. The sender chooses
 * their number, and they connect at the first long message.
 */
final class SocketStripes {
  /** A shorter message is sent before another thread would have taken it over. */
  private static final int MIN_MESSAGE_BYTES = 128 << 10;

  /** The limit of the settings. */
  private static final int MAX_STRIPES = 64;

  /** Opens the link of a stripe, among a socket thread's sockets or else among the proxy's. */
  interface StripeOpener {
    Link open(int stripe, @Nullable TcpSockets sockets);
  }

  /** One socket's part. Only the thread that serves it may poll it. */
  final class Stripe {
    private final int index;
    private final int count;

    /** A buffer of its own, since a buffer caches only one view for system calls. */
    private final HostBuffer memory = (HostBuffer) slots.memory.slice(0, slots.memory.count());

    private @Nullable Link link;
    private int progress;

    /** How many striped messages this stripe is done with. */
    private final AtomicLong done = new AtomicLong();

    private Stripe(int index, int count) {
      this.index = index;
      this.count = count;
    }

    /** Moves as much as it can without waiting. Returns whether anything moved. */
    boolean poll(@Nullable TcpSockets sockets) {
      long doneBefore = done.get();
      int progressBefore = progress;
      while (done.get() < started.get() && move(sockets, FifoSlots.indexOf(done.get() + 1))) {
        progress = 0;
        done.incrementAndGet();
        threads.wakeProxy();
      }
      return done.get() != doneBefore || progress != progressBefore;
    }

    private boolean move(@Nullable TcpSockets sockets, int entry) {
      if (link == null) {
        link = opener.open(index, sockets);
      }
      int share =
          Math.ceilDiv(lengths[entry], count * Link.CACHE_LINE_BYTES) * Link.CACHE_LINE_BYTES;
      int start = Math.min(index * share, lengths[entry]);
      int length = Math.min(share, lengths[entry] - start);
      progress = link.transfer(sends, memory, offsets[entry] + start, progress, length);
      return progress == length && link.flush();
    }
  }

  private final FifoSlots slots;
  private final boolean sends;
  private final SocketThreads threads;
  private final StripeOpener opener;
  private final List<Stripe> stripes = new ArrayList<>();
  private final List<SocketThread> servers = new ArrayList<>();

  // The striped messages in flight. A stripe reads an entry after `started` has announced it.
  private final long[] numbers = new long[FifoSlots.COUNT];
  private final long[] offsets = new long[FifoSlots.COUNT];
  private final int[] lengths = new int[FifoSlots.COUNT];
  private final AtomicLong started = new AtomicLong();

  /** How many striped messages all stripes are known to be done with. */
  private long finished;

  SocketStripes(FifoSlots slots, boolean sends, SocketThreads threads, StripeOpener opener) {
    this.slots = slots;
    this.sends = sends;
    this.threads = threads;
    this.opener = opener;
  }

  /** Returns how many stripes should send a message, or 0. */
  int countFor(int length) {
    return length < MIN_MESSAGE_BYTES || slots.memory.isGpuBacked() ? 0 : threads.stripes();
  }

  /** Whether a sender can have asked for this many stripes. */
  boolean accepts(long count) {
    return count == 0
        || (stripes.isEmpty() ? count > 0 && count <= MAX_STRIPES : count == stripes.size());
  }

  /** Starts to move a message's data. */
  void start(long number, int length, int count) {
    while (stripes.size() < count) {
      stripes.add(new Stripe(stripes.size(), count));
      if (!isServedByProxy()) {
        servers.add(threads.assign(stripes.getLast(), sends));
      }
    }
    int entry = FifoSlots.indexOf(started.get() + 1);
    numbers[entry] = number;
    offsets[entry] = slots.offsetOf(number);
    lengths[entry] = length;
    started.incrementAndGet();
    for (int i = 0; i < servers.size(); i++) {
      servers.get(i).wake();
    }
  }

  /** Only the proxy's RDMA adapters can copy from a socket to GPU memory. */
  private boolean isServedByProxy() {
    return slots.memory.isGpuBacked();
  }

  /** Does the proxy thread's part of the work. Returns whether anything moved. */
  boolean poll() {
    boolean moved = false;
    for (int i = 0; finished < started.get() && i < stripes.size(); i++) {
      if (isServedByProxy()) {
        moved |= stripes.get(i).poll(null);
      } else {
        servers.get(i).check();
      }
    }
    return moved;
  }

  /** Whether no stripe still uses a message's slot. Ask about each message in turn, until true. */
  boolean areDoneWith(long number) {
    if (finished == started.get() || numbers[FifoSlots.indexOf(finished + 1)] != number) {
      return true;
    }
    for (int i = 0; i < stripes.size(); i++) {
      if (stripes.get(i).done.get() <= finished) {
        return false;
      }
    }
    finished++;
    return true;
  }
}
