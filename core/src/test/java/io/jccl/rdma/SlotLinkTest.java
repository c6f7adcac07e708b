package io.jccl.rdma;

import static io.jccl.memory.FifoSlots.COUNT;
import static io.jccl.memory.FifoSlots.HEADER_BYTES;
import static io.jccl.rdma.FakeVerbs.get;
import static io.jccl.rdma.FakeVerbs.set;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.memory.FifoSlots;
import io.jccl.memory.HostBuffer;
import io.jccl.os.RawMemory;
import io.jccl.rdma.FakeVerbs.Scenario;
import io.jccl.transport.SlotLink;
import io.jccl.wait.Polling;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import java.util.function.BooleanSupplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/**
 * Checks what a message between two proxies costs over RDMA and TCP, and that none is lost.
 * docs/rdma.md lists the counts.
 */
@Timeout(120)
class SlotLinkTest {
  private static final int SLOT_BYTES = 512 << 10;
  private static final String RDMA = "NCCL_NET_GDR_LEVEL=SYS";
  private static final String TCP = "NCCL_IB_DISABLE=1";
  private static final String STRIPED = TCP + " NCCL_SOCKET_NTHREADS=2 NCCL_NSOCKS_PERTHREAD=3";
  private static final String GPU = "0000:11:00.0";

  @TestFactory
  Stream<DynamicTest> onFakeVerbs(@TempDir Path folder) throws Exception {
    return FakeVerbs.run(getClass(), folder);
  }

  /** One end of a FIFO. {@code bytes} is the test's view of its slots. */
  private record FifoEnd(FifoSlots slots, MemorySegment bytes, SlotLink link) {
    static FifoEnd open(ConnectedPair pair, int rank, int tag, boolean isOnGpu) {
      HostBuffer memory =
          isOnGpu
              ? RdmaStreamTest.register(pair, rank, 5).memory()
              : RdmaStreamTest.pinned(COUNT * SLOT_BYTES, -1);
      FifoSlots slots = new FifoSlots(memory);
      return new FifoEnd(
          slots,
          isOnGpu ? RdmaStreamTest.gpuBytes(rank) : memory.memory(),
          pair.proxies[rank].open(1 - rank, tag, rank == 0, slots));
    }

    MemorySegment header(long number) {
      return RawMemory.ALL_MEMORY.asSlice(slots.header(number), HEADER_BYTES);
    }

    MemorySegment data(long number, int length) {
      return bytes.asSlice(slots.offsetOf(number), length);
    }
  }

  /** A FIFO from rank 0 to rank 1. The test stands in for both proxies and both kernels. */
  private static final class Fifo {
    final FifoEnd sender;
    final FifoEnd receiver;
    private final ConnectedPair pair;
    private final List<Integer> lengths = new ArrayList<>();
    private int released;

    Fifo(ConnectedPair pair, int tag, boolean sendsFromGpu, boolean receivesOnGpu) {
      this.pair = pair;
      set("has_dma_buf", 1);
      sender = FifoEnd.open(pair, 0, tag, sendsFromGpu);
      receiver = FifoEnd.open(pair, 1, tag, receivesOnGpu);
      receiver.slots.offerToReceive(COUNT);
    }

    Fifo(ConnectedPair pair, boolean isOnGpu) {
      this(pair, 1, isOnGpu, isOnGpu);
    }

    private static MemorySegment random(int length, long seed) {
      byte[] bits = new byte[length];
      new SplittableRandom(seed).nextBytes(bits);
      return MemorySegment.ofArray(bits);
    }

    void send(int length) {
      lengths.add(length);
      long number = lengths.size();
      sender.header(number).copyFrom(random(HEADER_BYTES, -number));
      sender.data(number, length).copyFrom(random(length, number));
      sender.slots.offerToSend(length);
    }

    boolean canSend() {
      return sender.slots.offered() - sender.slots.finished() < COUNT;
    }

    boolean canRelease() {
      return receiver.slots.finished() > released;
    }

    /** Checks the oldest message that has arrived, and frees its slot. */
    void release() {
      int length = lengths.get(released++);
      assertThat(receiver.header(released).mismatch(random(HEADER_BYTES, -released))).isNegative();
      assertThat(receiver.data(released, length).mismatch(random(length, released))).isNegative();
      receiver.slots.offerToReceive(released + COUNT);
    }

    void poll() {
      pair.proxies[0].prepareToPoll();
      sender.link.poll();
      pair.proxies[1].prepareToPoll();
      receiver.link.poll();
    }

    void pollUntil(BooleanSupplier isDone) {
      await(
          () -> {
            poll();
            return isDone.getAsBoolean();
          });
    }

    /** Receives all that has been sent, and returns its credits. */
    void drain() {
      while (released < lengths.size()) {
        pollUntil(this::canRelease);
        release();
      }
      pollUntil(() -> sender.slots.finished() == released && sender.link.isFlushed());
    }

    /** Sends a first message, after which the next ones can go slot to slot. */
    Fifo connected() {
      send(1);
      drain();
      FakeVerbs.watch(sender.slots.memory.memory(), receiver.slots.memory.memory());
      return this;
    }

    /** Sends messages of all lengths to a receiver that is sometimes slow. */
    void carryRandomMessages() {
      SplittableRandom random = new SplittableRandom(1);
      for (int i = 0; i < 150; i++) {
        pollUntil(
            () -> {
              if (canRelease() && random.nextInt(3) == 0) {
                release();
              }
              return canSend();
            });
        send(random.nextInt((SLOT_BYTES >> (random.nextInt(3) * random.nextInt(10))) + 1));
      }
      drain();
    }
  }

  private static void await(BooleanSupplier isDone) {
    assertThat(Polling.until(isDone, 20_000_000_000L)).as("progress").isTrue();
  }

  private static List<Long> counts(String variables) {
    return Stream.of(variables.split(" ")).map(FakeVerbs::get).toList();
  }

  @Scenario
  static void aMessageIsTwoWritesAndACreditWithNoCopy() {
    for (boolean isOnGpu : new boolean[] {false, true}) {
      for (int length : new int[] {0, 300, SLOT_BYTES}) {
        try (ConnectedPair pair = new ConnectedPair(RDMA, RDMA, GPU)) {
          Fifo fifo = new Fifo(pair, isOnGpu).connected();
          fifo.send(length);
          fifo.drain();
          long withData = length > 0 ? 1 : 0;
          assertThat(counts("plain_writes slot_headers slot_credits read_requests data_requests"))
              .containsExactly(withData, 1L, 1L, isOnGpu ? withData : 0L, 0L);
          assertThat(get("source_bytes")).isEqualTo(length);
          assertThat(get("target_bytes"))
              .as("the data, and the byte that a flush reads")
              .isEqualTo(length + get("read_requests"));
        }
      }
    }
  }

  @Scenario
  static void allSlotsAreInFlightAndOnlyCreditFreesThem() {
    try (ConnectedPair pair = new ConnectedPair(RDMA, RDMA, GPU)) {
      Fifo fifo = new Fifo(pair, false).connected();
      set("frozen", 1);
      IntStream.range(0, COUNT).forEach(_ -> fifo.send(1000));
      fifo.poll();
      assertThat(get("slot_headers")).isEqualTo(COUNT);
      assertThat(fifo.canSend()).as("a slot that the adapter has yet to read is free").isFalse();
      set("frozen", 0);
      fifo.pollUntil(() -> fifo.sender.slots.finished() == 1 + COUNT);
      fifo.send(1000);
      IntStream.range(0, 100).forEach(_ -> fifo.poll());
      assertThat(get("slot_headers")).isEqualTo(COUNT);
      fifo.drain();
    }
  }

  @Scenario
  static void flushesArePostedAndNotAwaited() {
    try (ConnectedPair pair = new ConnectedPair(RDMA, RDMA, GPU)) {
      Fifo fifo = new Fifo(pair, true).connected();
      set("holds_reads", 1);
      IntStream.range(0, COUNT).forEach(_ -> fifo.send(8));
      fifo.pollUntil(() -> get("read_requests") == COUNT);
      assertThat(fifo.canRelease()).as("a message is shown before its flush").isFalse();
      set("holds_reads", 0);
      fifo.drain();
    }
  }

  @Scenario
  static void aShortSendLeavesBeforeItsReceiverPolls() {
    for (String settings : List.of(RDMA, TCP)) {
      try (ConnectedPair pair = new ConnectedPair(settings, settings, GPU)) {
        Fifo fifo = new Fifo(pair, false);
        fifo.send(settings.equals(RDMA) ? (64 << 10) - 1 : 1000);
        SlotLink link = fifo.sender.link;
        await(() -> !link.poll() && fifo.sender.slots.finished() == 1 && link.isFlushed());
        fifo.drain();
      }
    }
  }

  @Scenario
  static void delayedWritesOnSeveralQueuePairsLoseNothing() {
    set("delay_micros", 300);
    String settings = RDMA + " NCCL_IB_QPS_PER_CONNECTION=3";
    for (boolean isOnGpu : new boolean[] {false, true}) {
      try (ConnectedPair pair = new ConnectedPair(settings, settings, GPU)) {
        FakeVerbs.clearCounts();
        new Fifo(pair, isOnGpu).carryRandomMessages();
        assertThat(get("slot_headers")).isGreaterThan(100);
      }
    }
  }

  @Scenario
  static void aLinkRegistersOneShortRingAtEachEnd() {
    try (ConnectedPair pair = new ConnectedPair(RDMA, RDMA, GPU)) {
      pair.transfer(RdmaStreamTest.pinned(1, 0), RdmaStreamTest.pinned(1, 0));
      long before = get("registered_bytes");
      new Fifo(pair, false).connected();
      long slotBytes = 2L * COUNT * SLOT_BYTES;
      assertThat(get("registered_bytes") - before - slotBytes).isBetween(256L << 10, 280L << 10);
    }
  }

  @Scenario
  static void aChunkThatWouldOverrunTheRingIsNotRead() {
    try (ConnectedPair pair = new ConnectedPair(RDMA, RDMA, GPU)) {
      HostBuffer oneByte = RdmaStreamTest.pinned(1, 0);
      pair.transfer(oneByte, oneByte);
      set("overstated_bytes", ImmediateData.MAX_CHUNK_BYTES - 32);
      await(pair.send(oneByte)::poll);
      set("overstated_bytes", 0);
      assertThat(pair.receive(oneByte).poll()).isFalse();
    }
  }

  @Scenario
  static void slotsThatCannotBeRegisteredAreCopied() {
    try (ConnectedPair pair = new ConnectedPair(RDMA, RDMA, GPU)) {
      await(() -> pair.send(RdmaStreamTest.pinned(1, 0)).poll());
      FakeVerbs.call("limit_locked_memory", get("registered_bytes") + (3 << 20));
      new Fifo(pair, false).carryRandomMessages();
      assertThat(get("slot_headers")).isZero();
    }
  }

  @Scenario
  static void stripesLoseNothing() {
    try (ConnectedPair pair = new ConnectedPair(STRIPED, TCP, GPU)) {
      new Fifo(pair, false).carryRandomMessages();
      assertThat(socketThreads()).as("2 that send, and some that receive").isGreaterThan(2);
    }
    assertThat(socketThreads()).isZero();
  }

  private static long socketThreads() {
    return Thread.getAllStackTraces().keySet().stream()
        .filter(thread -> thread.getName().equals("jccl-gpu-socket"))
        .count();
  }

  @Scenario
  static void stripesReachSlotsOnAGpu() {
    try (ConnectedPair pair = new ConnectedPair(STRIPED, RDMA, GPU)) {
      new Fifo(pair, 1, false, true).carryRandomMessages();
    }
  }

  @Scenario
  static void aShortMessageIsOneWriteAndOneReadOfASocket() throws Exception {
    try (ConnectedPair pair = new ConnectedPair(STRIPED, STRIPED, GPU)) {
      Fifo fifo = new Fifo(pair, false).connected();
      fifo.send(16 << 10);
      fifo.drain();
      for (int i = 0; i < COUNT - 1; i++) {
        fifo.send(8);
      }
      fifo.pollUntil(() -> fifo.receiver.slots.finished() == COUNT + 1);
      fifo.send(16 << 10); // It takes the last free slot, so that no further read follows.
      assertThat(systemCallsOf("syscw", fifo.sender.link::poll)).isEqualTo(1);
      Thread.sleep(50);
      assertThat(systemCallsOf("syscr", fifo.receiver.link::poll)).isEqualTo(1);
      assertThat(fifo.receiver.slots.finished()).isEqualTo(COUNT + 2);
      fifo.drain();
    }
  }

  @Scenario
  static void manyIdleSocketsAreNotRead() throws Exception {
    try (ConnectedPair pair = new ConnectedPair(TCP, TCP, GPU)) {
      List<Fifo> fifos =
          IntStream.range(1, 12).mapToObj(tag -> new Fifo(pair, tag, false, false)).toList();
      Runnable pollAll = () -> fifos.forEach(Fifo::poll);
      fifos.forEach(Fifo::connected);
      pollAll.run();
      assertThat(systemCallsOf("syscr", pollAll)).isZero();
      pair.proxies[1].prepareToSleep();
      pair.proxies[1].sleep(1);
      fifos.forEach(Fifo::connected);
      fifos.getFirst().carryRandomMessages();
    }
  }

  private static long systemCallsOf(String counter, Runnable work) throws Exception {
    long first = RdmaStreamTest.systemCalls(counter);
    long before = RdmaStreamTest.systemCalls(counter);
    work.run();
    return RdmaStreamTest.systemCalls(counter) - before - (before - first);
  }
}
