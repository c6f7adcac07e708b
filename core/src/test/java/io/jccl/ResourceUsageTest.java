package io.jccl;

import static org.assertj.core.api.Assertions.assertThat;

import com.sun.management.ThreadMXBean;
import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.MemoryKind;
import io.jccl.testing.ProcessRanks;
import io.jccl.testing.ResourceUsage;
import io.jccl.testing.ThreadRanks;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.management.ManagementFactory;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Checks the library's use of heap, CPU time, native memory, descriptors and threads. */
class ResourceUsageTest {
  private static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();

  @Test
  @Tag("slow")
  void warmBlockingCallsAllocateNothing() throws Exception {
    ThreadRanks.run(2, ResourceUsageTest::checkWarmCallsAllocateNothing);
    LoopbackMachines.run("ab", ResourceUsageTest::checkWarmCallsAllocateNothing);
    ProcessRanks.run(2, ResourceUsageTest.class, "checkWarmCallsAllocateNothing");
  }

  @ProcessRanks.NeedsFullJit
  static void checkWarmCallsAllocateNothing(Communicator comm) {
    for (MemoryKind memory : List.of(MemoryKind.ARRAY, MemoryKind.CONFINED, MemoryKind.ALLOCATED)) {
      for (int count : new int[] {2, 70_000}) {
        try (Arena arena = Arena.ofConfined()) {
          Runnable calls =
              oneCallOfEachKind(
                  comm,
                  memory.create(comm, arena, DataType.FLOAT32, count),
                  memory.create(comm, arena, DataType.FLOAT32, count));
          // JIT compilation and the first use of each code path allocate, so retry until 100
          // iterations allocate nothing on any rank.
          long[] bytes = {1};
          for (int attempt = 0; attempt < 200 && bytes[0] > 0; attempt++) {
            long before = THREADS.getCurrentThreadAllocatedBytes();
            for (int i = 0; i < 100; i++) {
              calls.run();
            }
            bytes[0] = THREADS.getCurrentThreadAllocatedBytes() - before;
            comm.allReduce(Buffer.of(bytes), Buffer.of(bytes), ReduceOp.MAX);
          }
          assertThat(bytes[0]).as("bytes for %d elements in %s", count, memory).isZero();
        }
      }
    }
  }

  @Test
  @Tag("slow")
  void onlyTheFirstCallOnANewBufferAllocates() throws Exception {
    ProcessRanks.run(2, ResourceUsageTest.class, "useNewBuffersTwice");
  }

  @ProcessRanks.NeedsFullJit
  static void useNewBuffersTwice(Communicator comm) {
    long[] bytes = {1};
    for (int attempt = 0; attempt < 200 && bytes[0] > 0; attempt++) {
      try (Buffer buffer = comm.allocate(DataType.FLOAT32, 4096)) {
        comm.broadcast(buffer, buffer, 0);
        long before = THREADS.getCurrentThreadAllocatedBytes();
        comm.broadcast(buffer, buffer, 0);
        bytes[0] = THREADS.getCurrentThreadAllocatedBytes() - before;
        comm.allReduce(Buffer.of(bytes), Buffer.of(bytes), ReduceOp.MAX);
      }
    }
    assertThat(bytes[0]).as("bytes of a second call").isZero();
  }

  private static Runnable oneCallOfEachKind(Communicator comm, Buffer a, Buffer b) {
    Buffer half = a.slice(0, a.count() / 2);
    List<Buffer> from = List.of(half, half);
    List<Buffer> into = List.of(b.slice(0, half.count()), b.slice(half.count(), half.count()));
    Consumer<Collectives> exchange =
        calls -> {
          calls.send(a, 1 - comm.rank());
          calls.recv(b, 1 - comm.rank());
        };
    List<Buffer> fusible = List.of(a.slice(0, 1), a.slice(1, 1), b.slice(0, 1), b.slice(1, 1));
    Consumer<Collectives> sums =
        calls -> {
          for (int i = 0; i < fusible.size(); i++) {
            calls.allReduce(fusible.get(i), fusible.get(i), ReduceOp.SUM);
          }
        };
    return () -> {
      comm.group(sums);
      comm.allReduce(a, b, ReduceOp.SUM);
      comm.reduce(a, b, ReduceOp.MAX, 0);
      comm.reduceScatter(b, half, ReduceOp.AVG);
      comm.broadcast(a, a, 1);
      comm.allGather(half, b);
      comm.allToAll(a, b);
      comm.allToAll(from, into);
      comm.gather(half, b, 0);
      comm.scatter(b, half, 1);
      comm.barrier();
      comm.group(exchange);
    };
  }

  @Test
  @Tag("slow")
  void rankThatWaitsForALateRankSleepsInsteadOfSpinning() throws Exception {
    ProcessRanks.run(2, ResourceUsageTest.class, "waitForLateRank");
  }

  /**
   * A spinning rank would use the CPU for the whole wait. The test measures CPU time, which other
   * load on the machine does not inflate.
   */
  static void waitForLateRank(Communicator comm) throws Exception {
    Thread.sleep(comm.rank() * 200L);
    comm.barrier();
    Thread.sleep(comm.rank() * 2000L);
    long before = THREADS.getCurrentThreadCpuTime();
    comm.barrier();
    assertThat(THREADS.getCurrentThreadCpuTime() - before).isLessThan(100_000_000);
  }

  @Test
  void closeLeaksNoMappingsDescriptorsOrThreads() throws Exception {
    ProcessRanks.run(3, ResourceUsageTest.class, "openAndClose");
  }

  static void openAndClose() throws Exception {
    // Ranks that are slow to start fall back to TCP, and the JDK keeps one socket open after its
    // first use of TCP. Make it open that socket before the baseline is taken.
    SocketChannel.open().close();
    List<String> before = descriptorTargets();
    for (int i = 0; i < 10; i++) {
      try (Communicator comm = Communicator.fromEnvironment();
          Communicator child = comm.split(0, 0)) {
        Buffer data = comm.allocate(DataType.INT8, 100_000);
        child.submit(calls -> calls.broadcast(data, data, 0)).await();
        comm.group(
            calls -> {
              calls.send(data.slice(0, 10), (comm.rank() + 1) % 3);
              calls.recv(data.slice(10, 10), (comm.rank() + 2) % 3);
            });
        assertThat(sharedMappings()).isNotEmpty();
        assertThat(descriptorTargets()).anyMatch(target -> target.contains("memfd:jccl"));
      }
      assertThat(sharedMappings()).isEmpty();
      assertThat(descriptorTargets())
          .noneMatch(
              target -> target.matches("/memfd:jccl.*|socket:.*") && !before.contains(target));
      for (Thread thread : Thread.getAllStackTraces().keySet()) {
        if (thread.getName().equals("jccl-warm-up")) {
          thread.join(); // it stops by itself, a moment after the last close
        } else {
          assertThat(thread.getName()).doesNotStartWith("jccl");
        }
      }
    }
  }

  @Test
  @Tag("slow")
  void closedCommunicatorsReleaseTheirNativeMemory() throws Exception {
    // The whole heap is resident from the start, so that only native memory can grow.
    String heap = "-Xms48m -Xmn16m -XX:+AlwaysPreTouch";
    ProcessRanks.runSingleProcess(
        Map.of("JAVA_TOOL_OPTIONS", heap), ResourceUsageTest.class, "runManyCommunicators");
  }

  static void runManyCommunicators() throws Exception {
    for (int i = 0; i < 4; i++) {
      runOneCommunicator(i, 1000);
    }
    long memory = ResourceUsage.residentBytes("Rss");
    long descriptors = ResourceUsage.descriptorCount();
    for (int i = 0; i < 8; i++) {
      runOneCommunicator(i, 4_000_000);
    }
    assertThat(ResourceUsage.residentBytes("Rss") - memory).isLessThan(30 << 20);
    assertThat(ResourceUsage.descriptorCount() - descriptors).isLessThan(3);
  }

  /**
   * Creates, uses and closes a communicator. The iteration selects shared memory or TCP, and
   * whether the ranks abort.
   */
  private static void runOneCommunicator(int iteration, int count) {
    ThreadRanks.run(
        4,
        LoopbackMachines.config("NCCL_SHM_DISABLE=" + iteration % 2),
        comm -> {
          Buffer data = comm.allocate(DataType.FLOAT32, count);
          try {
            comm.allReduce(data, data, ReduceOp.AVG);
            if (iteration % 4 >= 2) {
              comm.abort();
            }
          } catch (JcclException e) {
            assertThat(iteration % 4).as("%s", e).isGreaterThanOrEqualTo(2);
          }
        });
  }

  @Test
  void freedBuffersAreUnmappedByPeersToo() throws Exception {
    ProcessRanks.run(2, ResourceUsageTest.class, "allocateAndFree");
  }

  static void allocateAndFree(Communicator comm) throws Exception {
    int before = sharedMappings().size();
    for (int i = 0; i < 300; i++) {
      try (Buffer data = comm.allocate(DataType.INT8, 10_000)) {
        assertThat(data.segment().mismatch(Buffer.of(new byte[10_000]).segment())).isEqualTo(-1);
        data.segment().fill((byte) 1);
        comm.broadcast(data, data, i % 2);
      }
    }
    comm.barrier();
    for (int i = 0; i < 1000 && sharedMappings().size() > before; i++) {
      Thread.sleep(10);
    }
    assertThat(sharedMappings()).hasSize(before);
  }

  private static List<String> sharedMappings() throws IOException {
    return Files.readAllLines(Path.of("/proc/self/maps")).stream()
        .filter(line -> line.contains("memfd:jccl"))
        .toList();
  }

  private static List<String> descriptorTargets() throws IOException {
    try (Stream<Path> links = Files.list(Path.of("/proc/self/fd"))) {
      return links.map(ResourceUsageTest::linkTarget).toList();
    }
  }

  static String linkTarget(Path link) {
    try {
      return Files.readSymbolicLink(link).toString();
    } catch (IOException closedMeanwhile) {
      return "";
    }
  }
}
