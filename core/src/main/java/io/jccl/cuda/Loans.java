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
 * Lets the processes of one machine read each other's {@link Lendable} memory in place.
 *
 * <p>The first call on such memory has it offered to all neighbours, and copies its data through
 * the slots as any other does. Once all have mapped it, calls only send its entry and an offset. So
 * no call waits for a mapping: those are made and undone by a thread of their own.
 */
final class Loans {
  /** An entry, from 1 to 255, is the top byte of a loan. */
  static final int SHIFT = 56;

  static final long SHORTEST_ALLOCATION = 1 << 20;

  private static final int ENTRIES = 256;
  private static final long PERIOD_MILLIS = 50;

  private record Letter(int seat, LocalMessage message) {}

  /** Memory of this rank's that has been offered. */
  private static final class Offer {
    private static final AtomicLong IDS = new AtomicLong();

    final long id = IDS.incrementAndGet();
    final Lendable memory;
    volatile int entry;
    volatile boolean isTaken;
    int takers;

    Offer(Lendable memory) {
      this.memory = memory;
    }
  }

  private final GpuDevice device;
  private final LocalPeers localPeers;
  private final Log log;
  private final long shortest;

  /** For each seat, where this process has mapped each of its entries. */
  private final Window tables;

  private final Map<Lendable, Offer> offers = new ConcurrentHashMap<>();
  private final BlockingQueue<Letter> letters = new LinkedBlockingQueue<>();
  private final Thread thread = Threads.daemon("jccl-gpu-loans", this::run);
  private volatile boolean stopped;

  // For the thread.
  private final @Nullable Offer[] entries = new Offer[ENTRIES];
  private final Map<Long, Window> borrowed = new HashMap<>();

  /** Data below {@code shortest} bytes are cheaper to copy than to wait for their readers. */
  Loans(Applicant applicant, long shortest, CleanupStack cleanup) {
    device = applicant.gpu();
    localPeers = applicant.peers().localPeers();
    log = applicant.log();
    this.shortest = shortest;
    tables = cleanup.own(Window.pooled(device, 8L * ENTRIES * localPeers.size()), Window::close);
    cleanup.add(this::free);
  }

  long tableOf(int seat) {
    return tables.address + 8L * ENTRIES * seat;
  }

  /** How all neighbours know a buffer; 0 if they do not. */
  long of(AbstractBuffer buffer) {
    Lendable memory = buffer.bytes() < shortest ? null : Lendable.around(buffer);
    if (memory == null) {
      return 0;
    }
    Offer offer = offers.computeIfAbsent(memory, Offer::new);
    return offer.isTaken
        ? (long) offer.entry << SHIFT | (buffer.start() - memory.window().address)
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
        device.chores.catchUp();
      } catch (JcclException | InterruptedException e) {
        // What a neighbour has not mapped is copied. If it has gone, the watchdog says so.
      }
    }
  }

  private void tend(Offer offer) {
    if (offer.memory.window().isClosed()) {
      offers.remove(offer.memory);
      if (offer.entry != 0) {
        entries[offer.entry] = null;
        tellAll(offer, Mailbox.Topic.WITHDRAWAL);
      }
    } else if (offer.entry == 0) {
      int free = Arrays.asList(entries).subList(1, ENTRIES).indexOf(null) + 1;
      if (free != 0) {
        entries[free] = offer;
        offer.entry = free;
        tellAll(offer, Mailbox.Topic.OFFER);
      }
    }
  }

  private void tellAll(Offer offer, Mailbox.Topic topic) {
    Window window = offer.memory.window();
    try (LocalMessage message =
        topic.message(offer.memory.duplicateFile(), offer.entry, window.bytes, offer.id)) {
      for (int seat = 0; seat < localPeers.size(); seat++) {
        if (seat != localPeers.seat()) {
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
      Mailbox.Topic topic = Mailbox.Topic.of(message);
      Offer own = entries[entry];
      if (topic == Mailbox.Topic.ACCEPTANCE && own != null && own.id == id) {
        noteTaker(own);
      } else if (topic == Mailbox.Topic.WITHDRAWAL) {
        Optional.ofNullable(borrowed.remove(place)).ifPresent(Window::close);
      } else if (topic == Mailbox.Topic.OFFER && message.file() != null) {
        Window window = Shareable.mapOnGpu(device, message.file(), message.words().get(2));
        borrowed.put(place, window);
        device.memory().upload(MemorySegment.ofArray(new long[] {window.address}), place);
        localPeers.send(letter.seat, Mailbox.Topic.ACCEPTANCE.message(null, entry, 0, id));
      }
    }
  }

  private void noteTaker(Offer offer) {
    if (++offer.takers == localPeers.size() - 1) {
      offer.isTaken = true;
      Window window = offer.memory.window();
      log.setUp(
          LogSubsystem.P2P,
          "peers read the %d bytes at 0x%x in place".formatted(window.bytes, window.address));
    }
  }

  /** Returns when the thread has ended. */
  void stop() {
    stopped = true;
    letters.add(new Letter(0, Mailbox.Topic.ACCEPTANCE.message(null, 0, 0, 0)));
    Threads.join(thread);
  }

  private void free() {
    stop();
    discardLetters();
    borrowed.values().forEach(Window::close);
  }

  private void discardLetters() {
    for (Letter letter = letters.poll(); letter != null; letter = letters.poll()) {
      letter.message.close();
    }
  }
}
