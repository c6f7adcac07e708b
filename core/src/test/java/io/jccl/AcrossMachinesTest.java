package io.jccl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.jccl.call.CallKind;
import io.jccl.call.ReduceOpKind;
import io.jccl.reduce.ReferenceReducer;
import io.jccl.testing.CollectiveCase;
import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.MemoryKind;
import io.jccl.testing.ProcessRanks;
import io.jccl.testing.ThreadRanks;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Checks that every collective is correct over TCP, in any layout and with any algorithm. */
class AcrossMachinesTest {
  private static final String SMALL_SEGMENTS = "NCCL_BUFFSIZE=16384";

  @ParameterizedTest
  @ValueSource(strings = {"ab", "abcde", "aab", "abab", "abacbaa"})
  void collectivesAreCorrectInEveryLayout(String layout) {
    LoopbackMachines.run(layout, AcrossMachinesTest::checkAllCollectives);
    LoopbackMachines.run(
        layout, SMALL_SEGMENTS, comm -> checkRandomCases(comm, false, 9000, 70_000));
  }

  @ParameterizedTest
  @ValueSource(strings = {"Ring", "Tree", "Doubling", "Halving,PAT", "Star,Pairwise"})
  @Tag("slow")
  void collectivesAreCorrectWithEveryAlgorithm(String algorithms) {
    String settings = SMALL_SEGMENTS + " NCCL_MIN_NCHANNELS=3 NCCL_ALGO=" + algorithms;
    for (String layout : List.of("abcdef", "abcab")) {
      LoopbackMachines.run(layout, settings, comm -> checkRandomCases(comm, false, 0, 8, 50_000));
    }
  }

  @Test
  void collectivesAreCorrectWithTheLlProtocol() {
    LoopbackMachines.run("abc", "NCCL_PROTO=LL", comm -> checkRandomCases(comm, false, 300_000));
  }

  @Test
  void collectivesAreCorrectAmongProcesses() throws Exception {
    try (ProcessRanks job =
        ProcessRanks.start(
            3,
            getClass(),
            "checkAllCollectives",
            rank -> List.of("env", "NCCL_HOSTID=h" + rank % 2))) {
      for (int rank = 0; rank < 3; rank++) {
        job.awaitSuccess(rank);
      }
    }
  }

  static void checkAllCollectives(Communicator comm) {
    checkRandomCases(comm, false, 0, 8, 1000, 9000, 300_000);
    new CollectiveCase(
            CallKind.ALL_REDUCE,
            DataType.INT64,
            ReduceOpKind.SUM,
            1_200_001,
            0,
            comm.rank() == 0,
            MemoryKind.CONFINED,
            4)
        .check(comm);
    checkOrderIndependentReductions(comm);
    CollectivesTest.checkAllToAllV(comm);
    CollectivesTest.checkByteArrayCollectives(comm);
  }

  /**
   * Checks each collective at each length, with a random type, operation, root and kind of memory.
   * Unless {@code reducesInRankOrder} is set, floats are only reduced with MIN, because the
   * rounding of arithmetic depends on the order.
   */
  static void checkRandomCases(Communicator comm, boolean reducesInRankOrder, int... byteLengths) {
    SplittableRandom sharedRandom = new SplittableRandom(comm.size());
    SplittableRandom rankRandom = new SplittableRandom(100 + comm.rank());
    for (CallKind kind : CollectiveCase.KINDS) {
      for (int bytes : byteLengths) {
        for (int variant = 0; variant < 3; variant++) {
          DataType type = DataType.values()[sharedRandom.nextInt(DataType.values().length)];
          ReduceOpKind op =
              ReduceOpKind.values()[sharedRandom.nextInt(ReduceOpKind.values().length)];
          op = type.isFloatingPoint() && !reducesInRankOrder ? ReduceOpKind.MIN : op;
          int count = bytes / type.byteSize() + (bytes > 40 ? sharedRandom.nextInt(3) : 0);
          MemoryKind memory = MemoryKind.values()[rankRandom.nextInt(MemoryKind.values().length)];
          int root = sharedRandom.nextInt(comm.size());
          new CollectiveCase(
                  kind,
                  type,
                  op,
                  count,
                  root,
                  rankRandom.nextBoolean(),
                  memory,
                  sharedRandom.nextLong())
              .check(comm);
        }
      }
    }
  }

  /**
   * Checks arithmetic reductions on inputs whose result is the same in any order. Two ranks
   * contribute a small number, and the others contribute 0, or 1 for a product.
   */
  private static void checkOrderIndependentReductions(Communicator comm) {
    for (DataType type : DataType.values()) {
      for (ReduceOpKind op :
          List.of(
              ReduceOpKind.SUM, ReduceOpKind.PROD, ReduceOpKind.AVG, ReduceOpKind.PRE_MUL_SUM)) {
        List<byte[]> inputs =
            IntStream.range(0, comm.size())
                .mapToObj(
                    rank ->
                        elementsWithValue(
                            type,
                            rank == 0
                                ? 4
                                : rank == comm.size() - 1 ? 2 : op == ReduceOpKind.PROD ? 1 : 0))
                .toList();
        double[] scalars =
            IntStream.range(0, comm.size()).mapToDouble(rank -> rank == 0 ? 2 : -1).toArray();
        Buffer data = Buffer.of(MemorySegment.ofArray(inputs.get(comm.rank()).clone()), type);
        comm.allReduce(data, data, CollectiveCase.reduceOp(op, scalars[comm.rank()]));
        assertThat(data.segment().toArray(ValueLayout.JAVA_BYTE))
            .as("%s of %s", op, type)
            .isEqualTo(ReferenceReducer.reduce(type, op, inputs, scalars));
      }
    }
  }

  /** Returns 100 elements with a small whole value, computed by multiplying ones by that value. */
  private static byte[] elementsWithValue(DataType type, int value) {
    long one =
        switch (type) {
          case FLOAT8_E4M3 -> 0x38;
          case FLOAT8_E5M2 -> 0x3c;
          case FLOAT16 -> 0x3c00;
          case BFLOAT16 -> 0x3f80;
          case FLOAT32 -> 0x3f800000;
          case FLOAT64 -> Double.doubleToLongBits(1);
          default -> 1;
        };
    byte[] ones = new byte[100 * type.byteSize()];
    for (int i = 0; i < ones.length; i++) {
      ones[i] = (byte) (one >> (8 * (i % type.byteSize())));
    }
    return ReferenceReducer.reduce(
        type, ReduceOpKind.PRE_MUL_SUM, List.of(ones), new double[] {value});
  }

  @ParameterizedTest
  @ValueSource(strings = {"ab", "abc", "abab", "abacb"})
  void deterministicModeGivesTheSameBitsAsOneMachine(String layout) {
    LoopbackMachines.run(
        layout,
        "JCCL_DETERMINISTIC=1 " + SMALL_SEGMENTS,
        comm -> {
          CollectivesTest.checkEveryTypeAndOp(comm);
          checkRandomCases(comm, true, 0, 8, 1000, 50_000);
        });
  }

  @ParameterizedTest
  @CsvSource({"abcd,Ring", "abcd,Tree", "abcd,Star", "abac,Doubling"})
  void floatSumsAreIdenticalOnAllRanksWhicheverRankIsLate(String layout, String algorithm) {
    float[] terms = {1e8f, 1, -1e8f, 1};
    Set<String> results = ConcurrentHashMap.newKeySet();
    LoopbackMachines.run(
        layout,
        SMALL_SEGMENTS + " NCCL_ALGO=" + algorithm,
        comm -> {
          for (int run = 0; run < 8; run++) {
            float[] data = new float[20_000];
            Arrays.fill(data, terms[comm.rank()]);
            Thread.sleep(run % 4 == comm.rank() ? 10 : 0);
            comm.allReduce(Buffer.of(data), Buffer.of(data), ReduceOp.SUM);
            results.add(Arrays.toString(data));
          }
        });
    assertThat(results).hasSize(1);
  }

  @ParameterizedTest
  @ValueSource(strings = {"ab", "abcde", "abacb"})
  void compressionStaysWithinItsErrorBoundAndGivesAllRanksTheSameBits(String layout) {
    int size = layout.length();
    int count = 3000 * size;
    long machines = layout.chars().distinct().count();
    List<double[]> inputs =
        IntStream.range(0, size)
            .mapToObj(r -> new SplittableRandom(r).doubles(count, -1, 1).toArray())
            .toList();
    Set<String> results = ConcurrentHashMap.newKeySet();
    LoopbackMachines.run(
        layout,
        "JCCL_COMPRESSION=bf16 " + SMALL_SEGMENTS,
        comm -> {
          float[] values = new float[count];
          IntStream.range(0, count).forEach(i -> values[i] = (float) inputs.get(comm.rank())[i]);
          float[] sums = new float[count];
          float[] means = new float[count / size];
          comm.allReduce(Buffer.of(values), Buffer.of(sums), ReduceOp.SUM);
          comm.reduceScatter(Buffer.of(values), Buffer.of(means), ReduceOp.AVG);
          results.add(Arrays.toString(sums));
          for (int j = 0; j < means.length; j++) {
            int i = comm.rank() * means.length + j;
            double exact = inputs.stream().mapToDouble(input -> input[i]).sum();
            double bound =
                machines / 256.0 * inputs.stream().mapToDouble(input -> Math.abs(input[i])).sum();
            assertThat((double) sums[i]).isCloseTo(exact, within(bound));
            assertThat((double) means[j]).isCloseTo(exact / size, within(bound / size));
            assertThat(Float.floatToRawIntBits(sums[i]) & 0xffff)
                .as("the low bits of a sum that was sent as bfloat16")
                .isZero();
          }
          float[] loss = {1.001f};
          comm.allReduce(Buffer.of(loss), Buffer.of(loss), ReduceOp.AVG);
          assertThat(loss[0]).isCloseTo(1.001f, within(1e-6f));
          new CollectiveCase(
                  CallKind.BROADCAST,
                  DataType.FLOAT32,
                  ReduceOpKind.SUM,
                  count,
                  1,
                  true,
                  MemoryKind.ARRAY,
                  1)
              .check(comm);
        });
    assertThat(results).hasSize(1);
  }

  @ParameterizedTest
  @ValueSource(strings = {"abcd", "aabb", "abab"})
  void splitWorksAcrossMachines(String layout) {
    LoopbackMachines.run(layout, InitTest::checkSplits);
  }

  @Test
  void ranksCanShareOneThreadOrRunOnVirtualThreads() {
    List<Communicator> comms = LoopbackMachines.open("abb", "");
    int[][] data = {{1}, {2}, {3}};
    comms.stream()
        .map(
            c ->
                c.submit(
                    calls ->
                        calls.allReduce(
                            Buffer.of(data[c.rank()]), Buffer.of(data[c.rank()]), ReduceOp.SUM)))
        .toList()
        .forEach(Work::await);
    assertThat(data).isDeepEqualTo(new int[][] {{6}, {6}, {6}});
    ThreadRanks.runConcurrently(
        Thread.ofVirtual(), comms, ThreadRanks.thenClose(comm -> checkRandomCases(comm, false, 8)));
  }
}
