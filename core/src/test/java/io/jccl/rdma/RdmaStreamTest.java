package io.jccl.rdma;

import static io.jccl.rdma.FakeVerbs.get;
import static io.jccl.rdma.FakeVerbs.set;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.jccl.DataType;
import io.jccl.call.CallKind;
import io.jccl.memory.HostBuffer;
import io.jccl.memory.Region;
import io.jccl.rdma.ConnectedPair.MessageTransfer;
import io.jccl.rdma.FakeVerbs.Scenario;
import io.jccl.rdma.GpuDirect.GpuRange;
import io.jccl.rdma.GpuDirect.GpuRegistration;
import io.jccl.testing.ThreadRanks;
import io.jccl.transport.Link;
import io.jccl.transport.ProxyLinks;
import io.jccl.transport.ZeroCopyPolicy;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.io.TempDir;

/**
 * Checks a link's work request counts, its flow control and GPUDirect. docs/rdma.md lists the
 * counts.
 */
class RdmaStreamTest {
  private static final int MB = 1 << 20;
  private static final String ANY_DISTANCE = "NCCL_NET_GDR_LEVEL=SYS";
  private static final String GPU = "0000:11:00.0";

  @TestFactory
  Stream<DynamicTest> onFakeVerbs(@TempDir Path folder) throws Exception {
    return FakeVerbs.run(getClass(), folder);
  }

  private static HostBuffer array(int bytes, long seed) {
    byte[] bits = new byte[bytes];
    new SplittableRandom(seed).nextBytes(bits);
    return HostBuffer.of(MemorySegment.ofArray(bits), DataType.INT8);
  }

  static HostBuffer pinned(int bytes, long seed) {
    Region region = Region.pinned(Arena.global().allocate(bytes, 64).address(), bytes);
    region.memory().copyFrom(array(bytes, seed).memory());
    return HostBuffer.owning(region, region.memory(), DataType.INT8);
  }

  /**
   * Returns the counts of data requests, inline requests among them, control writes, and bytes read
   * and written in place.
   */
  private static List<Long> costs(String settings, HostBuffer from, HostBuffer into) {
    try (ConnectedPair pair = new ConnectedPair(settings)) {
      FakeVerbs.watch(from.memory(), into.memory());
      pair.transfer(from, into);
      assertThat(into.memory().mismatch(from.memory())).isEqualTo(-1);
      return Stream.of(
              "data_requests", "inline_requests", "control_writes", "source_bytes", "target_bytes")
          .map(FakeVerbs::get)
          .toList();
    }
  }

  @Scenario
  static void eachChunkIsOneRequestAndRegisteredMemoryIsNotCopied() {
    assertThat(costs("", pinned(240, 1), pinned(240, 2))).containsExactly(1L, 1L, 0L, 0L, 0L);
    assertThat(costs("", pinned(241, 1), pinned(241, 2))).containsExactly(1L, 0L, 0L, 241L, 0L);
    long all = MB;
    assertThat(costs("", pinned(MB, 1), pinned(MB, 2))).containsExactly(9L, 1L, 8L, all, all);
    assertThat(costs("", pinned(MB, 1), array(MB, 2))).containsExactly(10L, 2L, 4L, all, 0L);
    assertThat(costs("", array(MB, 1), pinned(MB, 2))).containsExactly(9L, 1L, 4L, 0L, 0L);
    assertThat(costs("NCCL_PROTO=LL", pinned(MB, 1), pinned(MB, 2))).endsWith(0L, 0L);
  }

  @Scenario
  static void linkRegistersAMegabyteAndABufferOnlyUntilItIsFreed() {
    try (ConnectedPair pair = new ConnectedPair("NCCL_IB_QPS_PER_CONNECTION=4")) {
      pair.transfer(array(MB, 1), array(MB, 2));
      assertThat(get("pairs_used")).isEqualTo(4);
      long ofLinks = get("registered_bytes");
      assertThat(ofLinks / 2).isBetween((long) MB, MB + 67_000L);
      try (HostBuffer from = pinned(MB, 1)) {
        pair.transfer(from, array(MB, 2));
        pair.transfer((HostBuffer) from.slice(9, 9999), array(9999, 2));
        assertThat(get("registered_bytes")).isEqualTo(ofLinks + MB);
      }
      assertThat(get("registered_bytes")).isEqualTo(ofLinks);
    }
  }

  @Scenario
  static void messagesNeitherReadNorWriteADescriptor() throws Exception {
    try (ConnectedPair pair = new ConnectedPair("")) {
      HostBuffer from = pinned(100_000, 1);
      HostBuffer into = pinned(100_000, 2);
      for (int i = 0; i < 10; i++) {
        pair.transfer(from, into);
      }
      long before = systemCalls("sysc");
      for (int i = 0; i < 1000; i++) {
        pair.transfer(from, into);
      }
      assertThat(systemCalls("sysc") - before).as("only the reads of the counters").isLessThan(20);
    }
  }

  /** Returns the sum of this thread's I/O system call counters whose names have this prefix. */
  static long systemCalls(String counters) throws Exception {
    return Files.readAllLines(Path.of("/proc/thread-self/io")).stream()
        .filter(connectionId -> connectionId.startsWith(counters))
        .mapToLong(connectionId -> Long.parseLong(connectionId.replaceAll("\\D", "")))
        .sum();
  }

  @Scenario
  static void senderStopsWhenTheSlotsOrTheRingAreFullAndGoesOnWithCredit() {
    try (ConnectedPair pair = new ConnectedPair("")) {
      pair.transfer(array(1, 0), array(1, 0));
      int sent = 1;
      MessageTransfer next = pair.send(array(8, sent));
      while (next.poll()) {
        next = pair.send(array(8, ++sent));
      }
      assertThat(sent).isEqualTo(QueuePairGroup.SLOTS);
      for (int i = 1; i <= sent; i++) {
        HostBuffer got = array(8, 0);
        assertThat(pair.receive(got).poll()).isTrue();
        assertThat(got.memory().mismatch(array(8, i).memory())).isEqualTo(-1);
        assertThat(i != sent - 1 || next.poll()).isTrue();
      }
    }
    try (ConnectedPair pair = new ConnectedPair("")) {
      pair.transfer(array(1, 0), array(1, 0));
      MessageTransfer out = pair.send(array(MB, 1));
      for (int i = 0; i < 100; i++) {
        assertThat(out.poll()).isFalse();
      }
      assertThat(out.done)
          .isBetween(QueuePairGroup.HOST_RING_BYTES - 200L, (long) QueuePairGroup.HOST_RING_BYTES);
      HostBuffer got = array(MB, 2);
      pair.finish(out, pair.receive(got));
      assertThat(got.memory().mismatch(array(MB, 1).memory())).isEqualTo(-1);
    }
  }

  @Scenario
  static void zeroCopyBytesCountAsSentOnlyOnceTheyAreComplete() {
    try (ConnectedPair pair = new ConnectedPair("")) {
      pair.transfer(array(1, 0), array(1, 0));
      set("frozen", 1);
      MessageTransfer out = pair.send(pinned(9000, 1));
      for (int i = 0; i < 100; i++) {
        assertThat(out.poll()).isFalse();
      }
      assertThat(out.done).isZero();
      set("frozen", 0);
      pair.finish(out, pair.receive(array(9000, 2)));
    }
  }

  @Scenario
  static void senderThatRunsAheadOfDelayedCompletionsLosesNothing() {
    set("delay_micros", 400);
    SplittableRandom random = new SplittableRandom(1);
    List<HostBuffer> messages = new ArrayList<>();
    for (int i = 0; i < 400; i++) {
      int bytes = 1 + random.nextInt(1 << random.nextInt(20));
      messages.add(random.nextBoolean() ? array(bytes, i) : pinned(bytes, i));
    }
    try (ConnectedPair pair = new ConnectedPair("NCCL_IB_QPS_PER_CONNECTION=5")) {
      MessageTransfer out = pair.send(messages.getFirst());
      int sent = 0;
      for (HostBuffer message : messages) {
        int bytes = (int) message.bytes();
        try (HostBuffer got = random.nextBoolean() ? array(bytes, -1) : pinned(bytes, -1)) {
          for (MessageTransfer in = pair.receive(got); !in.poll(); Thread.yield()) {
            while (sent < messages.size() && out.poll() && ++sent < messages.size()) {
              out = pair.send(messages.get(sent));
            }
          }
          assertThat(got.memory().mismatch(message.memory())).isEqualTo(-1);
        }
      }
    }
  }

  @Scenario
  static void proxyRunsBesideTheHostAndIsWokenByItsOwnLinks() {
    for (String setting : List.of("NCCL_NET=IB", "NCCL_IB_DISABLE=1")) {
      try (ConnectedPair pair = new ConnectedPair(setting, setting, GPU)) {
        ZeroCopyPolicy zeroCopy =
            new ZeroCopyPolicy(ConnectedPair.settings(setting), CallKind.SEND);
        ThreadRanks.runThreads(
            4,
            thread -> {
              int rank = thread % 2;
              boolean sends = rank == 0;
              ProxyLinks proxy = thread < 2 ? pair.proxies[rank] : null;
              Link link =
                  proxy != null
                      ? proxy.oneWay(1 - rank, 0, sends)
                      : pair.links[rank].oneWay(1 - rank, 0, sends, zeroCopy);
              HostBuffer data = pinned(8 * MB, sends ? thread / 2 : -1);
              for (MessageTransfer transfer = new MessageTransfer(link, sends, data);
                  !transfer.poll(); ) {
                long done = transfer.done;
                if (proxy != null) {
                  proxy.prepareToSleep();
                  if (transfer.poll()) {
                    break;
                  } else if (transfer.done == done) {
                    proxy.sleep(Long.MAX_VALUE);
                  }
                }
              }
              assertThat(data.memory().mismatch(array(8 * MB, thread / 2).memory())).isEqualTo(-1);
            });
        CompletableFuture.runAsync(pair.proxies[0]::wake).join();
        pair.proxies[0].sleep(Long.MAX_VALUE);
      }
    }
  }

  static MemorySegment gpuBytes(int half) {
    return FakeVerbs.symbol("gpu_bytes").reinterpret(4 * MB).asSlice(2L * MB * half, 2 * MB);
  }

  /** Registers the fake GPU's memory, which kills the process if the CPU touches it. */
  static GpuRegistration register(ConnectedPair pair, int rank, int dmaBuf) {
    MemorySegment bytes = gpuBytes(rank);
    return pair.proxies[rank].register(
        new GpuRange(
            get("gpu_address") + 2L * MB * rank,
            bytes.byteSize(),
            dmaBuf,
            (offset, host) -> bytes.asSlice(offset).copyFrom(host),
            (offset, host) -> host.copyFrom(bytes.asSlice(offset, host.byteSize()))));
  }

  @Scenario
  static void allMemoryHasRelaxedOrderingUnlessThatIsTurnedOff() {
    set("has_peer_memory", 1);
    set("has_dma_buf", 1);
    for (int mode = 0; mode <= 2; mode++) {
      FakeVerbs.clearCounts();
      String settings = ANY_DISTANCE + " NCCL_IB_PCI_RELAXED_ORDERING=" + mode;
      try (ConnectedPair pair = new ConnectedPair(settings, settings, GPU)) {
        pair.transfer(register(pair, 0, -1).memory(), register(pair, 1, 5).memory());
      }
      assertThat(get(mode == 0 ? "strict_regions" : "relaxed_regions")).isPositive();
      assertThat(get(mode == 0 ? "relaxed_regions" : "strict_regions")).isZero();
    }
  }

  @Scenario
  static void gpuMemoryTravelsWithoutTheCpu() {
    set("has_peer_memory", 1);
    set("delay_micros", 100);
    try (ConnectedPair pair = new ConnectedPair(ANY_DISTANCE, ANY_DISTANCE, GPU)) {
      GpuRegistration sender = register(pair, 0, 5);
      set("has_dma_buf", 1);
      GpuRegistration receiver = register(pair, 1, 5);
      assertThat(sender.description()).endsWith("Enabled, by peer memory");
      assertThat(receiver.description()).endsWith("Enabled, by dma-buf");
      assertThatIllegalStateException()
          .isThrownBy(() -> sender.memory().memory().get(JAVA_BYTE, 0));
      for (int bytes : new int[] {1, 5000, MB + 1}) {
        MemorySegment expected = array(bytes, 1).memory();
        gpuBytes(0).asSlice(3).copyFrom(expected);
        HostBuffer into = (HostBuffer) receiver.memory().slice(0, bytes);
        pair.transfer((HostBuffer) sender.memory().slice(3, bytes), into);
        assertThat(gpuBytes(1).asSlice(0, bytes).mismatch(expected)).isEqualTo(-1);
        pair.transfer(array(bytes, 2), into);
        assertThat(gpuBytes(1).asSlice(0, bytes).mismatch(array(bytes, 2).memory())).isEqualTo(-1);
      }
    }
  }

  @Scenario
  static void gpuMemoryAlsoReachesAPeerWithoutRdma() {
    set("has_dma_buf", 1);
    HostBuffer host = array(2 * MB, 1);
    try (ConnectedPair pair = new ConnectedPair("NCCL_IB_DISABLE=1", ANY_DISTANCE, GPU)) {
      pair.transfer(host, register(pair, 1, 5).memory());
      assertThat(gpuBytes(1).mismatch(host.memory())).isEqualTo(-1);
    }
    try (ConnectedPair pair = new ConnectedPair(ANY_DISTANCE, "NCCL_IB_DISABLE=1", GPU)) {
      HostBuffer gpu = register(pair, 0, 5).memory();
      gpuBytes(0).copyFrom(array(2 * MB, 2).memory());
      pair.transfer(gpu, host);
      assertThat(gpuBytes(0).mismatch(host.memory())).isEqualTo(-1);
      assertThat(register(pair, 1, 5).description())
          .contains("Disabled: the rank has no RDMA port");
    }
  }

  @Scenario
  static void gpuMemoryIsRefusedWithTheReason() {
    try (ConnectedPair pair = new ConnectedPair("", ANY_DISTANCE, GPU)) {
      pair.transfer(array(1, 0), array(1, 0));
      long registered = get("registered_bytes");
      assertThat(register(pair, 1, 5).description())
          .contains("ibv_reg_dmabuf_mr: Operation not supported", "nvidia-peermem", "pinned host");
      set("has_dma_buf", 1);
      assertThat(register(pair, 0, 5).description())
          .contains("to roce0 port 1 is SYS, and NCCL_NET_GDR_LEVEL is PXB");
      set("misroutes_gpu_dma", 1);
      GpuRegistration misrouted = register(pair, 1, 5);
      assertThat(misrouted.memory()).isNull();
      assertThat(misrouted.description()).contains("did not arrive intact", "ACS");
      assertThat(get("registered_bytes")).isEqualTo(registered);
    }
  }
}
