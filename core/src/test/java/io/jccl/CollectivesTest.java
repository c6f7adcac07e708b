package io.jccl;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.call.CallKind;
import io.jccl.call.ReduceOpKind;
import io.jccl.os.HostInfo;
import io.jccl.testing.CollectiveCase;
import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.MemoryKind;
import io.jccl.testing.ProcessRanks;
import io.jccl.testing.ThreadRanks;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Checks that every collective is correct on one machine, among threads and among processes. */
class CollectivesTest {
  /**
   * Lengths around each threshold at which a direct collective changes how it passes data to its
   * peers, which rows of {@code DirectPattern} it runs, or its number of chunks.
   */
  private static final int[] BYTE_LENGTHS = {0, 8, 32, 40, 1000, 2048, 9000, 70_000, 300_000};

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3, 5, 8})
  void collectivesAreCorrectAmongThreads(int size) {
    ThreadRanks.run(size, CollectivesTest::checkAllCollectives);
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 3})
  @Tag("slow")
  void collectivesAreCorrectAmongProcesses(int size) throws Exception {
    ProcessRanks.run(size, CollectivesTest.class, "checkAllCollectives");
  }

  @ProcessRanks.NeedsFullJit
  static void checkAllCollectives(Communicator comm) {
    checkEveryLength(comm);
    checkLongBuffers(comm);
    checkEveryTypeAndOp(comm);
    checkAllToAllV(comm);
    checkByteArrayCollectives(comm);
  }

  /**
   * Checks each collective at each length. In half of the cases all ranks use allocated buffers,
   * and either all or none work in place. In the other half each rank chooses both at random.
   */
  private static void checkEveryLength(Communicator comm) {
    SplittableRandom sharedRandom = new SplittableRandom(1);
    SplittableRandom rankRandom = new SplittableRandom(100 + comm.rank());
    for (CallKind kind : CollectiveCase.KINDS) {
      for (int bytes : BYTE_LENGTHS) {
        for (int variant = 0; variant < 4; variant++) {
          DataType type = DataType.values()[sharedRandom.nextInt(DataType.values().length)];
          int count = bytes / type.byteSize() + (bytes > 40 ? sharedRandom.nextInt(3) : 0);
          ReduceOpKind op =
              ReduceOpKind.values()[sharedRandom.nextInt(ReduceOpKind.values().length)];
          MemoryKind[] kinds = MemoryKind.values();
          MemoryKind memory =
              variant < 2 ? MemoryKind.ALLOCATED : kinds[rankRandom.nextInt(kinds.length)];
          boolean inPlace = variant < 2 ? variant == 1 : rankRandom.nextBoolean();
          int root = sharedRandom.nextInt(comm.size());
          new CollectiveCase(kind, type, op, count, root, inPlace, memory, sharedRandom.nextLong())
              .check(comm);
        }
      }
    }
  }

  /**
   * Checks buffers that are so long that even two ranks divide a reduction between them, and that
   * zero-copy reads take two rounds.
   */
  private static void checkLongBuffers(Communicator comm) {
    if (comm.size() == 2) {
      for (int count : new int[] {(2 << 20) + 1, (2 << 20) + 999}) {
        new CollectiveCase(
                CallKind.ALL_TO_ALL,
                DataType.INT64,
                ReduceOpKind.SUM,
                count,
                0,
                false,
                MemoryKind.ALLOCATED,
                5)
            .check(comm);
      }
      for (MemoryKind memory : List.of(MemoryKind.ALLOCATED, MemoryKind.CONFINED)) {
        boolean inPlace = comm.rank() == 0;
        new CollectiveCase(
                CallKind.ALL_REDUCE,
                DataType.INT64,
                ReduceOpKind.SUM,
                270_001,
                0,
                inPlace,
                memory,
                4)
            .check(comm);
      }
    }
  }

  static void checkEveryTypeAndOp(Communicator comm) {
    for (DataType type : DataType.values()) {
      for (ReduceOpKind op : ReduceOpKind.values()) {
        new CollectiveCase(CallKind.ALL_REDUCE, type, op, 1, 0, true, MemoryKind.CONFINED, 1)
            .check(comm);
        new CollectiveCase(CallKind.ALL_REDUCE, type, op, 333, 0, false, MemoryKind.ARRAY, 2)
            .check(comm);
      }
    }
  }

  static void checkAllToAllV(Communicator comm) {
    for (int scale : new int[] {0, 1, 40_000}) {
      List<Buffer> send = new ArrayList<>();
      List<Buffer> recv = new ArrayList<>();
      for (int peer = 0; peer < comm.size(); peer++) {
        int[] part = expectedPart(comm.rank(), peer, scale);
        send.add(peer % 2 == 0 ? Buffer.of(part) : comm.allocate(DataType.INT32, part.length));
        Buffer.of(part).copyTo(send.getLast());
        recv.add(Buffer.of(new int[expectedPart(peer, comm.rank(), scale).length]));
      }
      comm.allToAll(send, recv);
      for (int peer = 0; peer < comm.size(); peer++) {
        assertThat(recv.get(peer).segment().toArray(JAVA_INT))
            .isEqualTo(expectedPart(peer, comm.rank(), scale));
      }
    }
  }

  private static int[] expectedPart(int from, int to, int scale) {
    return new SplittableRandom(100 * from + to).ints((from + 2L * to) % 4 * scale).toArray();
  }

  static void checkByteArrayCollectives(Communicator comm) {
    int root = comm.size() - 1;
    byte[] data = comm.rank() == root ? "hello".getBytes(UTF_8) : null;
    assertThat(comm.broadcastBytes(data, root)).asString(UTF_8).isEqualTo("hello");
    assertThat(comm.allGatherBytes("ab".repeat(comm.rank()).getBytes(UTF_8)))
        .map(bytes -> new String(bytes, UTF_8))
        .isEqualTo(IntStream.range(0, comm.size()).mapToObj("ab"::repeat).toList());
  }

  @Test
  void collectivesAreCorrectWithManyRanksOnFewCores() {
    ThreadRanks.run(
        67,
        comm -> {
          for (CallKind kind : CollectiveCase.KINDS) {
            int count = kind == CallKind.ALL_REDUCE || kind == CallKind.REDUCE ? 1001 : 9;
            new CollectiveCase(
                    kind, DataType.INT32, ReduceOpKind.SUM, count, 66, true, MemoryKind.ARRAY, 3)
                .check(comm);
          }
        });
  }

  @Test
  void initAllAcceptsTheMaximumOf1024Ranks() {
    List<Communicator> comms = Communicator.initAll(1024, ThreadRanks.CONFIG);
    assertThat(comms).map(Communicator::rank).isEqualTo(IntStream.range(0, 1024).boxed().toList());
    comms.forEach(Communicator::close);
  }

  @Test
  void collectivesAreCorrectWithP2pDisabled() {
    ThreadRanks.run(
        3, LoopbackMachines.config("NCCL_P2P_DISABLE=1"), CollectivesTest::checkEveryLength);
  }

  @Test
  void reductionsAreCorrectOnVirtualThreads() {
    ThreadRanks.runConcurrently(
        Thread.ofVirtual(),
        Communicator.initAll(9, ThreadRanks.CONFIG),
        ThreadRanks.thenClose(
            comm -> {
              Thread.sleep(5L * comm.rank());
              checkEveryTypeAndOp(comm);
            }));
  }

  @Test
  void barrierBlocksEveryRankUntilTheLastArrives() {
    AtomicInteger arrivals = new AtomicInteger();
    ThreadRanks.run(
        4,
        comm -> {
          for (int round = 1; round <= 200; round++) {
            arrivals.incrementAndGet();
            comm.barrier();
            assertThat(arrivals.get()).isGreaterThanOrEqualTo(4 * round);
          }
        });
  }

  @Test
  void floatsAreSummedInRankOrderAtAnyLength() {
    float[] terms = {1e8f, 1, -1e8f, 1};
    ThreadRanks.run(
        4,
        comm -> {
          for (int length : new int[] {1, 200_000}) {
            float[] data = new float[length];
            Arrays.fill(data, terms[comm.rank()]);
            comm.allReduce(Buffer.of(data), Buffer.of(data), ReduceOp.SUM);
            assertThat(data).containsOnly(1f);
          }
        });
  }

  @Test
  void readOnlyInputsAndMappedFilesWork(@TempDir Path folder) {
    ThreadRanks.run(
        2,
        comm -> {
          try (Arena arena = Arena.ofShared()) {
            MemorySegment mapped = map(folder.resolve("rank" + comm.rank()), 40_000, arena);
            int[] input = IntStream.range(0, 10_000).toArray();
            Buffer send = Buffer.of(MemorySegment.ofArray(input).asReadOnly(), DataType.INT32);
            comm.allReduce(send, Buffer.of(mapped, DataType.INT32), ReduceOp.SUM);
            assertThat(mapped.toArray(JAVA_INT))
                .isEqualTo(IntStream.range(0, 10_000).map(i -> 2 * i).toArray());
          }
        });
  }

  private static MemorySegment map(Path file, long bytes, Arena arena) throws IOException {
    try (FileChannel channel =
        FileChannel.open(
            file, StandardOpenOption.CREATE, StandardOpenOption.READ, StandardOpenOption.WRITE)) {
      return channel.map(FileChannel.MapMode.READ_WRITE, 0, bytes, arena);
    }
  }

  @Test
  @Tag("slow")
  void allReduceHandlesBuffersOverTwoGigabytes() {
    long count = (1L << 31) + 5;
    assumeTrue(HostInfo.availableMemory() > 3 * count, "needs 6 GB of free memory");
    ThreadRanks.run(
        2,
        comm -> {
          try (Arena arena = Arena.ofConfined()) {
            MemorySegment data = arena.allocate(count);
            data.set(JAVA_BYTE, count - 1, (byte) (comm.rank() + 3));
            Buffer buffer = Buffer.of(data, DataType.INT8);
            comm.allReduce(buffer, buffer, ReduceOp.SUM);
            assertThat(data.asSlice(count - 2).toArray(JAVA_BYTE)).containsExactly(0, 7);
          }
        });
  }
}
