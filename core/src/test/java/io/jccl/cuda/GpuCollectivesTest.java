package io.jccl.cuda;

import static io.jccl.ReduceOp.SUM;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.DataType;
import io.jccl.JcclTimeoutException;
import io.jccl.ReduceOp;
import io.jccl.Work;
import io.jccl.call.CallKind;
import io.jccl.plan.ClusterShape;
import io.jccl.plan.NetworkModel;
import io.jccl.plan.Tuning;
import io.jccl.plan.TuningFile;
import io.jccl.testing.ThreadRanks;
import io.jccl.trace.Log;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Checks that every call gives the same result on GPU memory as on the host, over every transport.
 */
@ExtendWith(NeedsGpu.class)
@Timeout(240)
class GpuCollectivesTest {
  /**
   * A count that takes several chunk batches with the largest slots. It is smaller on the emulator,
   * which is slow.
   */
  private static final long LONG = NeedsGpu.isEmulated() ? 70_001 : 5_000_011;

  @ParameterizedTest(name = "{0} {1}")
  @CsvSource({
    "a,''",
    "aa,''",
    "aaa,NCCL_NTHREADS=128 NCCL_MAX_NCHANNELS=2",
    "aaa,NCCL_P2P_DISABLE=1",
    "aaaa,NCCL_ALGO=Ring",
    "aaaaa,NCCL_ALGO=Tree",
    "ab,''",
    "aba,''",
    "abab,NCCL_BUFFSIZE=65536",
    "aa,NCCL_P2P_DISABLE=1 NCCL_SHM_DISABLE=1"
  })
  void everyCall(String layout, String settings) {
    HostComparison.run(layout, settings, comparison -> comparison.everything(0, 1, 777, LONG));
  }

  @Test
  void ringsFillTheSlotsAtBothEndsOfASocket() {
    HostComparison.fillSlotsAtBothEnds("");
  }

  /** With this {@code NCCL_BUFFSIZE}, long calls that use the slots take several batches. */
  @ParameterizedTest(name = "{0} {1}")
  @CsvSource({
    "aaa,NCCL_ALGO=Ring NCCL_P2P_DISABLE=1",
    "aaa,NCCL_ALGO=Tree NCCL_P2P_DISABLE=1 NCCL_NTHREADS=64",
    "aaaaa,'NCCL_ALGO=Halving,PAT'",
    "aaa,NCCL_ALGO=Doubling",
    "aabbcc,NCCL_ALGO=Ring",
    "aabbcc,NCCL_ALGO=Tree",
    "aaabbcc,'NCCL_ALGO=Halving,PAT,Pairwise'",
    "abcabca,NCCL_ALGO=Doubling",
    "aabbc,NCCL_ALGO=Star"
  })
  @Tag("slow")
  void everyAlgorithm(String layout, String settings) {
    HostComparison.run(
        layout,
        "NCCL_BUFFSIZE=32768 " + settings,
        comparison -> {
          for (long count : new long[] {1, NeedsGpu.isEmulated() ? 30_001 : 1_000_003}) {
            comparison.reductions(count);
            comparison.copies(count / 4);
          }
        });
  }

  /**
   * A root has relays on a fast network, unless it is rank 3, which is no leader. Each rank has its
   * own factor, which the relays must apply once.
   */
  @ParameterizedTest
  @ValueSource(strings = {"Tree", "Ring"})
  void broadcastAndReduceWithEachRoot(String algorithm, @TempDir Path folder) throws IOException {
    ClusterShape shape = ClusterShape.of(new int[] {4, 3});
    Tuning tuning =
        new Tuning(shape, NetworkModel.estimate(false, 8_000_000, 1), List.of(), List.of());
    Path fastNetwork = Files.writeString(folder.resolve("tuning.txt"), TuningFile.text(tuning));
    long count = NeedsGpu.isEmulated() ? 30_001 : 2_000_003;
    HostComparison.run(
        "aaaabbb",
        "NCCL_BUFFSIZE=%d NCCL_ALGO=%s JCCL_TUNING_FILE=%s"
            .formatted(NeedsGpu.isEmulated() ? 16 << 10 : 256 << 10, algorithm, fastNetwork),
        comparison -> {
          if (comparison.rank() == 0) {
            assertThat(comparison.fifosOf(CallKind.BROADCAST, 4 * count))
                .as("a root with relays receives no data")
                .noneMatch(fifo -> !fifo.sends() && fifo.pieces() > 0);
          }
          comparison.type = DataType.FLOAT32;
          for (int root : IntStream.range(0, 7).toArray()) {
            ReduceOp op = root % 2 == 0 ? ReduceOp.AVG : ReduceOp.preMulSum(comparison.rank() + 2);
            comparison.compare(
                "root " + root,
                (on, b) -> {
                  Buffer data = b.apply(count);
                  on.reduce(data, root < 4 ? b.apply(count) : data, op, root);
                  on.broadcast(data, root < 4 ? b.apply(count) : data, root);
                });
          }
        });
  }

  /** A slot of 2 MB holds no three pieces of 700,000 bytes, so the messages must be limited. */
  @Test
  @Tag("slow")
  void halvingAndPatWithLimitedMessages(@TempDir Path folder) throws IOException {
    Path log = folder.resolve("log");
    long count = 1_000_001;
    HostComparison.run(
        "abcdefg",
        "NCCL_ALGO=Halving,PAT NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=TUNING NCCL_DEBUG_FILE=" + log,
        comparison -> {
          comparison.compare(
              "allGather", (on, b) -> on.allGather(b.apply(count), b.apply(7 * count)));
          comparison.compare(
              "reduceScatter",
              (on, b) -> on.reduceScatter(b.apply(7 * count), b.apply(count), SUM));
          comparison.compare(
              "allReduce in place",
              (on, b) -> {
                Buffer data = b.apply(7 * count);
                on.allReduce(data, data, SUM);
              });
        });
    assertThat(Files.readAllLines(log))
        .filteredOn(line -> line.contains("GPU chunks"))
        .hasSizeGreaterThanOrEqualTo(3)
        .allSatisfy(line -> assertThat(line).containsPattern("chunks of (\\d{7}|[7-9]\\d{5}) "));
  }

  @ParameterizedTest(name = "{0} {1}")
  @CsvSource({"aaa,''", "aaa,NCCL_P2P_LEVEL=LOC", "aab,JCCL_DETERMINISTIC=1"})
  void reductionsInRankOrderGiveTheHostsBits(String layout, String settings) {
    compareAllReductions(layout, settings, true);
  }

  /** A schedule adds in another order than the host, so these values are added without rounding. */
  @ParameterizedTest(name = "{0} {1}")
  @CsvSource({"aaaa,NCCL_ALGO=Tree", "aabb,NCCL_ALGO=Ring"})
  void schedulesReduceEveryTypeByEveryOperation(String layout, String settings) {
    compareAllReductions(layout, settings, false);
  }

  private static void compareAllReductions(String layout, String settings, boolean rounding) {
    HostComparison.run(
        layout,
        settings,
        comparison -> {
          comparison.rounding = rounding;
          List<ReduceOp> ops =
              List.of(
                  ReduceOp.SUM,
                  ReduceOp.PROD,
                  ReduceOp.MAX,
                  ReduceOp.MIN,
                  ReduceOp.AVG,
                  ReduceOp.preMulSum(rounding ? 3 : 2));
          for (DataType type : DataType.values()) {
            for (ReduceOp op : ops) {
              comparison.type = type;
              comparison.op = op;
              if (!NeedsGpu.isEmulated() || (type.ordinal() + ops.indexOf(op)) % 4 == 0) {
                comparison.reductions(NeedsGpu.isEmulated() ? 1501 : 150_001);
              }
            }
          }
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "NCCL_P2P_DISABLE=1"})
  void aLongGroupOfSmallCalls(String settings) {
    HostComparison.run(
        "aa",
        settings,
        comparison -> {
          for (int round = 0; round < 6; round++) {
            if (round == 3) {
              comparison.transfers(1); // A transfer exposes the stream.
            }
            comparison.compare(
                "40 sums",
                (on, b) ->
                    on.group(
                        group ->
                            IntStream.range(0, 40)
                                .forEach(
                                    i ->
                                        group.allReduce(
                                            b.apply(i * 60L), b.apply(i * 60L), ReduceOp.SUM))));
          }
        });
  }

  @Test
  void transfersThatWaitBehindEachOtherAreACycle() {
    try (GpuRanks ranks = new GpuRanks(2, CallMode.EXPOSED_STREAM, Duration.ofSeconds(4))) {
      List<Buffer> data =
          ranks.numbered(ranks.internals(0).transferSlotsBytes() / Integer.BYTES + 1);
      List<String> warnings = new CopyOnWriteArrayList<>();
      for (int rank = 0; rank < 2; rank++) {
        Collectives calls = ranks.rank(rank).on(ranks.stream(rank));
        calls.send(data.get(rank), 1 - rank);
        calls.recv(data.get(rank), 1 - rank);
      }
      Throwable late =
          Log.withWarningListener(warnings::add, () -> catchThrowable(() -> ranks.finish(0)));
      assertThat(late).hasMessageContainingAll("The cycle is: rank", "in one group");
      assertThat(warnings).anyMatch(text -> text.contains("in a cycle"));
      assertThatThrownBy(() -> ranks.finish(1)).isInstanceOf(JcclTimeoutException.class);
    }
  }

  @Test
  void receivesThatWaitLeaveRoomForTheirSenders() {
    int count = NeedsGpu.isEmulated() ? 50_000 : 1_000_000;
    try (GpuRanks ranks = new GpuRanks(4, CallMode.SUBMIT)) {
      List<Buffer> out = ranks.numbered(count);
      List<Buffer> in = new ArrayList<>();
      List<Work> pending = new ArrayList<>();
      for (int i = 0; i < 12; i++) {
        in.add(ranks.filled(i % 4, count, 0));
      }
      for (int i = 0; i < 12; i++) {
        Buffer target = in.get(i);
        int peer = (i + 1 + i / 4) % 4;
        pending.add(ranks.rank(i % 4).submit(calls -> calls.recv(target, peer)));
      }
      for (int i = 0; i < 12; i++) {
        int rank = (i + 1 + i / 4) % 4;
        ranks.rank(rank).send(out.get(rank), i % 4);
        pending.get(i).await();
        assertThat(GpuRanks.distinctInts(in.get(i))).containsExactly(rank + 1);
      }
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"aa", "ab"})
  void aWaitingTransferBlocksNoOtherQueue(String layout) {
    List<Communicator> ranks =
        Communicator.initAll(
            layout
                .chars()
                .mapToObj(host -> HostComparison.config(0, "NCCL_HOSTID=" + (char) host))
                .toList());
    ThreadRanks.runConcurrently(
        Thread.ofPlatform(),
        ranks,
        ThreadRanks.thenClose(
            comm -> {
              int peer = 1 - comm.rank();
              Buffer out = comm.allocate(DataType.INT32, 40_000);
              Buffer in = comm.allocate(DataType.INT32, 80_000);
              Buffer.of(IntStream.generate(() -> 7 + peer).limit(40_000).toArray()).copyTo(out);
              Work first = comm.submit(calls -> calls.recv(in.slice(0, 40_000), peer));
              Work second = comm.submit(calls -> calls.recv(in.slice(40_000, 40_000), peer));
              comm.allReduce(out, out, ReduceOp.SUM);
              comm.send(out, peer);
              comm.send(out, peer);
              first.await();
              second.await();
              assertThat(GpuRanks.distinctInts(in)).containsExactly(15);
            }));
  }
}
