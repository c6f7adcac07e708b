package io.jccl.cuda;

import io.jccl.JcclException;
import io.jccl.memory.AbstractBuffer;
import io.jccl.memory.CleanupStack;
import io.jccl.peers.LocalMessage;
import io.jccl.peers.LocalPeers;
import io.jccl.settings.LogSubsystem;
import io.jccl.trace.Log;
import io.jccl.wait.Threads;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/**
 * Lets the processes of one machine read each other's {@link ExportableAllocation} memory in place.
 *
 * <p>The first call on such memory causes it to be offered to all local peers, and copies its data
 * through the FIFO slots like any other call. Once all peers have mapped the memory, calls send
 * only a handle: a table entry and an offset. A background thread maps and unmaps, so no call waits
 * for a mapping.
 */
final class IpcRegistry {
  /** The top byte of a handle is the table entry, from 1 to 255. */
  static final int SHIFT = 56;

  static final long SHORTEST_ALLOCATION = 1 << 20;

  private static final int ENTRIES = 256;
  private static final long PERIOD_MILLIS = 50;

  private record Letter(int seat, LocalMessage message) {}

  /** An allocation of this rank that has been offered to its local peers. */
  private static final class Offer {
    private static final AtomicLong IDS = new AtomicLong();

    final long id = IDS.incrementAndGet();
    final ExportableAllocation memory;
    volatile int entry;
    volatile boolean isTaken;
    int takers;

    Offer(ExportableAllocation memory) {
      this.memory = memory;
    }
  }

  private final GpuDevice device;
  private final LocalPeers localPeers;
  private final Log log;
  private final long shortest;

  /**
   * A table for each local rank, with the addresses at which this process has mapped that rank's
   * entries.
   */
  private final DeviceRegion tables;

  private final Map<ExportableAllocation, Offer> offers = new ConcurrentHashMap<>();
  private final BlockingQueue<Letter> letters = new LinkedBlockingQueue<>();
  private final Thread thread = Threads.daemon("jccl-gpu-ipc", this::run);
  private volatile boolean stopped;

  // Only the background thread uses these.
  private final @Nullable Offer[] entries = new Offer[ENTRIES];
  private final Map<Long, DeviceRegion> borrowed = new HashMap<>();

  /**
   * Creates the registry. Buffers below {@code minBytes} are copied, which is cheaper than waiting
   * for their readers.
   */
  IpcRegistry(GpuInitContext context, long shortest, CleanupStack cleanup) {
    device = context.gpu();
    localPeers = context.peers().localPeers();
    log = context.log();
    this.shortest = shortest;
    tables =
        cleanup.own(
            DeviceRegion.pooled(device, 8L * ENTRIES * localPeers.size()), DeviceRegion::close);
    cleanup.add(this::free);
  }

  long tableOf(int seat) {
    return tables.address + 8L * ENTRIES * seat;
  }

  /**
   * Returns the buffer's IPC handle (table entry and offset), or 0 until every local peer has
   * mapped it. It is also 0 for a buffer that is small or not exportable.
   */
  long of(AbstractBuffer buffer) {
    ExportableAllocation memory =
        buffer.bytes() < shortest ? null : ExportableAllocation.around(buffer);
    if (memory == null) {
      return 0;
    }
    Offer offer = offers.computeIfAbsent(memory, Offer::new);
    return offer.isTaken
        ? (long) offer.entry << SHIFT | (buffer.start() - memory.region().address)
        : 0;
  }

  void receive(int seat, LocalMessage message) {
    letters.add(new Letter(seat, message));
    if (stopped) {
      discardLetters();
    }
  }

  void start() {
    thread.start();
  }

  private void run() {
    while (!stopped) {
      try {
        Letter letter = letters.poll(PERIOD_MILLIS, TimeUnit.MILLISECONDS);
        if (letter != null) {
          read(letter);
        }
        offers.values().forEach(this::tend);
        device.deferredCleanup.catchUp();
      } catch (JcclException | InterruptedException e) {
        // Memory that a peer has not mapped is copied instead. The watchdog reports a dead peer.
      }
    }
  }

  private void tend(Offer offer) {
    if (offer.memory.region().isClosed()) {
      offers.remove(offer.memory);
      if (offer.entry != 0) {
        entries[offer.entry] = null;
        tellAll(offer, IpcMessageRouter.Topic.WITHDRAWAL);
      }
    } else if (offer.entry == 0) {
      int free = Arrays.asList(entries).subList(1, ENTRIES).indexOf(null) + 1;
      if (free != 0) {
        entries[free] = offer;
        offer.entry = free;
        tellAll(offer, IpcMessageRouter.Topic.OFFER);
      }
    }
  }

  private void tellAll(Offer offer, IpcMessageRouter.Topic topic) {
    DeviceRegion region = offer.memory.region();
    try (LocalMessage message =
        topic.message(offer.memory.duplicateFile(), offer.entry, region.bytes, offer.id)) {
      for (int seat = 0; seat < localPeers.size(); seat++) {
        if (seat != localPeers.localRank()) {
          localPeers.send(seat, message);
        }
      }
    }
  }

  private void read(Letter letter) {
    try (LocalMessage message = letter.message) {
      int entry = message.words().get(1).intValue();
      long place = tableOf(letter.seat) + 8L * entry;
      long id = message.words().get(3);
      IpcMessageRouter.Topic topic = IpcMessageRouter.Topic.of(message);
      Offer own = entries[entry];
      if (topic == IpcMessageRouter.Topic.ACCEPTANCE && own != null && own.id == id) {
        noteTaker(own);
      } else if (topic == IpcMessageRouter.Topic.WITHDRAWAL) {
        Optional.ofNullable(borrowed.remove(place)).ifPresent(DeviceRegion::close);
      } else if (topic == IpcMessageRouter.Topic.OFFER && message.file() != null) {
        DeviceRegion region = IpcMemory.mapOnGpu(device, message.file(), message.words().get(2));
        borrowed.put(place, region);
        device.memory().upload(MemorySegment.ofArray(new long[] {region.address}), place);
        localPeers.send(letter.seat, IpcMessageRouter.Topic.ACCEPTANCE.message(null, entry, 0, id));
      }
    }
  }

  private void noteTaker(Offer offer) {
    if (++offer.takers == localPeers.size() - 1) {
      offer.isTaken = true;
      DeviceRegion region = offer.memory.region();
      log.initInfo(
          LogSubsystem.P2P,
          "peers read the %d bytes at 0x%x in place".formatted(region.bytes, region.address));
    }
  }

  /** Stops the background thread, and waits for it to end. */
  void stop() {
    stopped = true;
    letters.add(new Letter(0, IpcMessageRouter.Topic.ACCEPTANCE.message(null, 0, 0, 0)));
    Threads.join(thread);
  }

  private void free() {
    stop();
    discardLetters();
    borrowed.values().forEach(DeviceRegion::close);
  }

  private void discardLetters() {
    for (Letter letter = letters.poll(); letter != null; letter = letters.poll()) {
      letter.message.close();
    }
  }
}
