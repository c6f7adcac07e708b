package io.jccl;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.jccl.testing.ProcessRanks;
import io.jccl.testing.ThreadRanks;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** Tests the ways to create a communicator: by id, by split and from the environment. */
class InitTest {
  private static final Config SHORT_TIMEOUT =
      Config.builder().timeout(Duration.ofSeconds(1)).build();

  /** Returns each rank's value, in rank order. */
  private static int[] allGather(Communicator comm, int value) {
    int[] values = new int[comm.size()];
    comm.allGather(Buffer.of(new int[] {value}), Buffer.of(values));
    return values;
  }

  @Test
  void threadsJoinByIdInAnyOrderAndCanReuseTheId() {
    UniqueId id = UniqueId.create();
    ThreadRanks.runThreads(
        4,
        rank -> {
          for (int repeat = 0; repeat < 5; repeat++) {
            Thread.sleep((rank * 7L + repeat * 3L) % 10);
            try (Communicator comm = Communicator.initRank(4, id, rank, ThreadRanks.CONFIG)) {
              assertThat(allGather(comm, rank + 1)).containsExactly(1, 2, 3, 4);
            }
          }
        });
  }

  @Test
  void severalThreadsOfSeveralProcessesJoinById() throws Exception {
    ProcessRanks.run(2, InitTest.class, "runTwoRanksPerProcess");
  }

  static void runTwoRanksPerProcess(Communicator processes) {
    UniqueId id = ThreadRanks.sharedId(processes, 1);
    ThreadRanks.runThreads(
        2,
        thread -> {
          try (Communicator comm = Communicator.initRank(4, id, 2 * processes.rank() + thread)) {
            assertThat(allGather(comm, comm.rank())).containsExactly(0, 1, 2, 3);
            checkSplits(comm);
          }
        });
  }

  @Test
  void splitWorksAmongThreads() {
    ThreadRanks.run(4, InitTest::checkSplits);
  }

  /** Splits a communicator of 4 ranks in several ways, and checks the results. */
  static void checkSplits(Communicator comm) {
    int rank = comm.rank();
    Buffer parentBuffer = comm.allocate(DataType.INT32, 50_000);
    try (Communicator parity = comm.split(rank % 2, -rank);
        Communicator halves = comm.split(rank / 2, 0);
        Communicator withoutRankOne = comm.split(rank == 1 ? -1 : Integer.MAX_VALUE, 0);
        Communicator singleton = halves.split(rank, 0)) {
      assertThat(allGather(parity, rank)).containsExactly(2 + rank % 2, rank % 2);
      assertThat(IntStream.range(0, 2).map(parity::parentRank))
          .containsExactly(2 + rank % 2, rank % 2);
      assertThat(allGather(halves, rank)).containsExactly(rank & 2, rank | 1);
      assertThat(withoutRankOne == null ? null : allGather(withoutRankOne, rank))
          .isEqualTo(rank == 1 ? null : new int[] {0, 2, 3});
      assertThat(singleton.parentRank(0)).isEqualTo(rank % 2);
      parentBuffer.segment().setAtIndex(JAVA_INT, 49_999, rank);
      parity.allReduce(parentBuffer, parentBuffer, ReduceOp.SUM);
      assertThat(parentBuffer.segment().getAtIndex(JAVA_INT, 49_999)).isEqualTo(2 + 2 * (rank % 2));
    }
    assertThat(allGather(comm, rank)).containsExactly(0, 1, 2, 3);
    assertThatIllegalStateException().isThrownBy(() -> comm.parentRank(0));
  }

  @Test
  void initTimeoutNamesTheMissingRanks() {
    assertThatExceptionOfType(JcclTimeoutException.class)
        .isThrownBy(() -> Communicator.initRank(3, UniqueId.create(), 1, SHORT_TIMEOUT))
        .withMessageContaining("init waited 1 s for ranks [0, 2]");
  }

  @Test
  void differentSizesAreReportedOnAllRanks() {
    UniqueId id = UniqueId.create();
    ThreadRanks.runThreads(
        2,
        rank ->
            assertThatExceptionOfType(JcclException.class)
                .isThrownBy(() -> Communicator.initRank(2 + rank, id, rank, ThreadRanks.CONFIG))
                .withMessageContainingAll("same size", "rank 0 has 2", "rank 1 has 3"));
  }

  @Test
  void duplicateRankIsReported() {
    UniqueId id = UniqueId.create();
    List<String> messages = new CopyOnWriteArrayList<>();
    ThreadRanks.runThreads(
        2,
        _ ->
            assertThatExceptionOfType(JcclException.class)
                .isThrownBy(() -> Communicator.initRank(2, id, 1, SHORT_TIMEOUT))
                .satisfies(e -> messages.add(e.getMessage())));
    assertThat(messages).anyMatch(message -> message.contains("two callers claim rank 1"));
  }

  @Test
  void invalidInitArgumentsAreNamedInTheException() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Communicator.initAll(0))
        .withMessageContaining("size is 0; expected 1 to 1024");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Communicator.initRank(2, UniqueId.create(), 2))
        .withMessageContaining("rank is 2; expected 0 to 1");
    assertThatIllegalArgumentException().isThrownBy(() -> Communicator.initRank(2, null, 0));
  }

  @Test
  void idSurvivesPastingAndSerializationAndACorruptIdIsRejected() throws Exception {
    UniqueId id = UniqueId.create();
    String text = id.toString();
    assertThat(text).hasSize(2 * 128).isNotEqualTo(UniqueId.create().toString());
    assertThat(UniqueId.parse(" " + text.toUpperCase(Locale.ROOT) + "\r\n")).isEqualTo(id);
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {
      out.writeObject(id);
    }
    assertThat(new ObjectInputStream(new ByteArrayInputStream(bytes.toByteArray())).readObject())
        .isEqualTo(id);
    String flipped =
        text.substring(0, 9) + (text.charAt(9) == '0' ? '1' : '0') + text.substring(10);
    for (String corrupt : List.of(flipped, text.substring(2), "z" + text.substring(1))) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> UniqueId.parse(corrupt))
          .withMessageNotContaining(text.substring(12, 40));
    }
  }

  @Test
  void fromEnvironmentDefaultsToOneRankAndRejectsInvalidVariables() throws Exception {
    assertThat(outputOfFromEnvironment(Map.of())).contains("rank 0 of 1").doesNotContain("NCCL");
    assertThat(outputOfFromEnvironment(Map.of("JCCL_RANK", "0"))).contains("[JCCL_SIZE] unset");
    assertThat(outputOfFromEnvironment(Map.of("JCCL_TIMEOUT", "soon")))
        .contains("JCCL_TIMEOUT=soon is not");
    assertThat(outputOfFromEnvironment(Map.of("JCCL_TIMOUT", "1")))
        .contains("JCCL_TIMOUT is not a setting");
  }

  @Test
  void ncclDebugLogsInNcclsFormatAndOmitsTheSecret() throws Exception {
    String id = UniqueId.create().toString();
    assertThat(
            outputOfFromEnvironment(
                Map.of(
                    "NCCL_DEBUG",
                    "trace",
                    "NCCL_NVLS_ENABLE",
                    "0",
                    "JCCL_RANK",
                    "0",
                    "JCCL_SIZE",
                    "1",
                    "JCCL_SECRET",
                    id)))
        .containsPattern(
            "(?m)^\\S+:\\d+:\\d+ \\[-1] NCCL INFO comm \\S+ rank 0 nranks 1 .*Init COMPLETE")
        .contains("jccl version 0.", "NCCL_NVLS_ENABLE is set, but has no effect", "barrier()")
        .doesNotContain(id.substring(2, 20));
  }

  private static String outputOfFromEnvironment(Map<String, String> environment) throws Exception {
    return ProcessRanks.runSingleProcess(environment, InitTest.class, "printRank");
  }

  static void printRank() {
    try (Communicator comm = Communicator.fromEnvironment()) {
      comm.barrier();
      System.out.println("rank " + comm.rank() + " of " + comm.size());
    } catch (IllegalArgumentException | JcclException e) {
      System.out.println(e.getMessage());
    }
  }
}
