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
  private static final Config HASTY = Config.builder().timeout(Duration.ofSeconds(1)).build();

  /** Returns each rank's value, in rank order. */
  private static int[] gather(Communicator comm, int value) {
    int[] values = new int[comm.size()];
    comm.allGather(Buffer.of(new int[] {value}), Buffer.of(values));
    return values;
  }

  @Test
  void threadsJoinByIdInAnyOrderAndCanUseItAgain() {
    UniqueId id = UniqueId.create();
    ThreadRanks.threads(
        4,
        rank -> {
          for (int again = 0; again < 5; again++) {
            Thread.sleep((rank * 7L + again * 3L) % 10);
            try (Communicator comm = Communicator.initRank(4, id, rank, ThreadRanks.CONFIG)) {
              assertThat(gather(comm, rank + 1)).containsExactly(1, 2, 3, 4);
            }
          }
        });
  }

  @Test
  void severalThreadsOfSeveralProcessesJoinById() throws Exception {
    ProcessRanks.run(2, InitTest.class, "runTwoRanksPerProcess");
  }

  static void twoRanksEach(Communicator processes) {
    UniqueId id = ThreadRanks.sharedId(processes, 1);
    ThreadRanks.threads(
        2,
        thread -> {
          try (Communicator comm = Communicator.initRank(4, id, 2 * processes.rank() + thread)) {
            assertThat(gather(comm, comm.rank())).containsExactly(0, 1, 2, 3);
            splits(comm);
          }
        });
  }

  @Test
  void splitAmongThreads() {
    ThreadRanks.run(4, InitTest::splits);
  }

  /** Splits a communicator of 4 ranks in several ways, and checks the results. */
  static void splits(Communicator comm) {
    int rank = comm.rank();
    Buffer parents = comm.allocate(DataType.INT32, 50_000);
    try (Communicator parity = comm.split(rank % 2, -rank);
        Communicator halves = comm.split(rank / 2, 0);
        Communicator three = comm.split(rank == 1 ? -1 : Integer.MAX_VALUE, 0);
        Communicator alone = halves.split(rank, 0)) {
      assertThat(gather(parity, rank)).containsExactly(2 + rank % 2, rank % 2);
      assertThat(IntStream.range(0, 2).map(parity::parentRank))
          .containsExactly(2 + rank % 2, rank % 2);
      assertThat(gather(halves, rank)).containsExactly(rank & 2, rank | 1);
      assertThat(three == null ? null : gather(three, rank))
          .isEqualTo(rank == 1 ? null : new int[] {0, 2, 3});
      assertThat(alone.parentRank(0)).isEqualTo(rank % 2);
      parents.segment().setAtIndex(JAVA_INT, 49_999, rank);
      parity.allReduce(parents, parents, ReduceOp.SUM);
      assertThat(parents.segment().getAtIndex(JAVA_INT, 49_999)).isEqualTo(2 + 2 * (rank % 2));
    }
    assertThat(gather(comm, rank)).containsExactly(0, 1, 2, 3);
    assertThatIllegalStateException().isThrownBy(() -> comm.parentRank(0));
  }

  @Test
  void initTimesOutNamingWhoIsMissing() {
    assertThatExceptionOfType(JcclTimeoutException.class)
        .isThrownBy(() -> Communicator.initRank(3, UniqueId.create(), 1, HASTY))
        .withMessageContaining("init waited 1 s for ranks [0, 2]");
  }

  @Test
  void ranksThatGiveDifferentSizesAreTold() {
    UniqueId id = UniqueId.create();
    ThreadRanks.threads(
        2,
        rank ->
            assertThatExceptionOfType(JcclException.class)
                .isThrownBy(() -> Communicator.initRank(2 + rank, id, rank, ThreadRanks.CONFIG))
                .withMessageContainingAll("same size", "rank 0 has 2", "rank 1 has 3"));
  }

  @Test
  void rankClaimedTwiceIsAnError() {
    UniqueId id = UniqueId.create();
    List<String> messages = new CopyOnWriteArrayList<>();
    ThreadRanks.threads(
        2,
        _ ->
            assertThatExceptionOfType(JcclException.class)
                .isThrownBy(() -> Communicator.initRank(2, id, 1, HASTY))
                .satisfies(e -> messages.add(e.getMessage())));
    assertThat(messages).anyMatch(message -> message.contains("two callers claim rank 1"));
  }

  @Test
  void badArgumentsAreNamed() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Communicator.initAll(0))
        .withMessageContaining("size is 0; expected 1 to 1024");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Communicator.initRank(2, UniqueId.create(), 2))
        .withMessageContaining("rank is 2; expected 0 to 1");
    assertThatIllegalArgumentException().isThrownBy(() -> Communicator.initRank(2, null, 0));
  }

  @Test
  void idSurvivesPastingAndSerialisationButNotDamage() throws Exception {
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
    for (String damaged : List.of(flipped, text.substring(2), "z" + text.substring(1))) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> UniqueId.parse(damaged))
          .withMessageNotContaining(text.substring(12, 40));
    }
  }

  @Test
  void environmentDecidesWhatFromEnvironmentDoes() throws Exception {
    assertThat(fromEnvironment(Map.of())).contains("rank 0 of 1").doesNotContain("NCCL");
    assertThat(fromEnvironment(Map.of("JCCL_RANK", "0"))).contains("[JCCL_SIZE] unset");
    assertThat(fromEnvironment(Map.of("JCCL_TIMEOUT", "soon")))
        .contains("JCCL_TIMEOUT=soon is not");
    assertThat(fromEnvironment(Map.of("JCCL_TIMOUT", "1")))
        .contains("JCCL_TIMOUT is not a setting");
  }

  @Test
  void ncclDebugLogsInNcclsFormatAndKeepsTheSecret() throws Exception {
    String id = UniqueId.create().toString();
    assertThat(
            fromEnvironment(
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

  private static String fromEnvironment(Map<String, String> environment) throws Exception {
    return ProcessRanks.runAlone(environment, InitTest.class, "printRank");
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
