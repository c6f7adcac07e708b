package io.jccl.cuda;

import static io.jccl.ReduceOp.SUM;
import static io.jccl.cuda.GpuRanks.distinctInts;
import static io.jccl.cuda.Protocol.ZERO_COPY;
import static io.jccl.cuda.RawCuda.cuda;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.JcclException;
import io.jccl.MismatchException;
import java.time.Duration;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** Checks that a call that fails leaves buffers alone, whichever protocols its ranks are in. */
@ExtendWith(NeedsGpu.class)
@Timeout(120)
class GpuProtocolFailureTest {
  private static final int UNTOUCHED = -1;
  private static final int REUSED = 77;

  enum Failure {
    ABORT,
    TIME_OUT
  }

  enum Length {
    ONE_ROUND,
    TWO_ROUNDS,
    BULK,
    LONG_BULK;

    int bytes(RankInternals rank) {
      return switch (this) {
        case ONE_ROUND -> rank.oneRoundBytes();
        case TWO_ROUNDS -> rank.oneRoundBytes() + 4;
        case BULK -> rank.twoRoundBytes() + 4;
        case LONG_BULK -> 8 * rank.oneStagedRoundBytes();
      };
    }
  }

  @ParameterizedTest(name = "{0} against {1}, {2}")
  @CsvSource({
    "ONE_ROUND,TWO_ROUNDS,STAGED",
    "ONE_ROUND,BULK,ZERO_COPY",
    "BULK,ONE_ROUND,STAGED",
    "TWO_ROUNDS,BULK,STAGED",
    "LONG_BULK,TWO_ROUNDS,ZERO_COPY",
    "BULK,LONG_BULK,ZERO_COPY",
    "LONG_BULK,BULK,STAGED"
  })
  void sumsOfUnequalLengthsFailEveryRankAndTouchNoOutput(
      Length ofTwoRanks, Length ofTheThird, Protocol protocol) {
    try (GpuRanks ranks = GpuRanks.asSeparateGpus(3, "")) {
      int[] bytes =
          Stream.of(ofTwoRanks, ofTwoRanks, ofTheThird)
              .mapToInt(length -> length.bytes(ranks.internals(0)))
              .toArray();
      checkMismatch(ranks, protocol, bytes, (on, _, out, in) -> on.allReduce(out, in, SUM));
    }
  }

  /** The lengths are multiples of the longest transfer that takes packets. */
  @ParameterizedTest(name = "{0} against {1}, {2}")
  @CsvSource({"1,2,ZERO_COPY", "1,2,STAGED", "2,3,ZERO_COPY", "2,20,STAGED"})
  void transfersOfUnequalLengthsFailBothRanksAndTouchNoOutput(
      int first, int second, Protocol protocol) {
    try (GpuRanks ranks = GpuRanks.asSeparateGpus(2, "")) {
      int unit = ranks.internals(0).transferPacketBytes();
      checkMismatch(
          ranks,
          protocol,
          new int[] {first * unit, second * unit},
          (on, rank, out, in) -> GpuRanks.exchange(on, out, in, 1 - rank));
    }
  }

  private interface RankCalls {
    void make(Collectives on, int rank, Buffer out, Buffer in);
  }

  private static void checkMismatch(
      GpuRanks ranks, Protocol protocol, int[] bytes, RankCalls calls) {
    int longest = IntStream.of(bytes).max().orElseThrow();
    List<UserMemory> memory = ranks.allocate(protocol, 3L * longest);
    List<Buffer> out = memory.stream().map(each -> each.filled(longest, 1)).toList();
    List<Buffer> in = memory.stream().map(each -> each.filled(longest, UNTOUCHED)).toList();
    ranks.forEachRank(
        rank -> {
          int count = bytes[rank] / Integer.BYTES;
          ranks.start(
              rank,
              on ->
                  calls.make(
                      on, rank, out.get(rank).slice(0, count), in.get(rank).slice(0, count)));
        });
    ranks.forEachRank(
        rank -> assertThatThrownBy(() -> ranks.finish(rank)).isInstanceOf(MismatchException.class));
    ranks.forEachRank(rank -> awaitKernels(ranks, rank));
    in.forEach(output -> assertThat(distinctInts(output)).containsExactly(UNTOUCHED));
  }

  @ParameterizedTest
  @EnumSource
  void aLatePeerLeavesTheBuffersOfAFailedSumAlone(Failure failure) {
    try (GpuRanks ranks = GpuRanks.asSeparateGpus(2, "")) {
      checkLatePeer(
          ranks,
          failure,
          2 * ranks.internals(0).twoRoundBytes(),
          (on, _, out, in) -> on.allReduce(out, in, SUM));
    }
  }

  @ParameterizedTest
  @EnumSource
  void aLateReceiverDoesNotReadTheBufferOfAFailedSend(Failure failure) {
    try (GpuRanks ranks = GpuRanks.asSeparateGpus(2, "")) {
      checkLatePeer(
          ranks,
          failure,
          ranks.internals(0).transferSlotsBytes() + 4,
          (on, rank, out, in) -> {
            if (rank == 0) {
              on.send(out, 1);
            } else {
              on.recv(in, 0);
            }
          });
    }
  }

  /** Rank 1 enqueues its call in time, but its kernel starts only after rank 0 has moved on. */
  private static void checkLatePeer(GpuRanks ranks, Failure failure, int bytes, RankCalls calls) {
    List<UserMemory> memory = ranks.allocate(ZERO_COPY, 3L * bytes);
    ranks.forEachRank(
        rank -> assertThat(ranks.internals(rank).isExposed(memory.get(rank).address)).isTrue());
    List<Buffer> out = memory.stream().map(each -> each.filled(bytes, 1)).toList();
    List<Buffer> in = memory.stream().map(each -> each.filled(bytes, UNTOUCHED)).toList();
    try (StreamBlocker blocker = new StreamBlocker()) {
      blocker.block(ranks.stream(1));
      Duration limit = Duration.ofMillis(failure == Failure.TIME_OUT ? 300 : 60_000);
      ranks.start(1, on -> calls.make(on, 1, out.get(1), in.get(1)));
      ranks.start(0, on -> calls.make(on.withTimeout(limit), 0, out.get(0), in.get(0)));
      if (failure == Failure.ABORT) {
        ranks.internals(0).awaitStall();
        ranks.rank(0).abort();
      }
      assertThatThrownBy(() -> ranks.finish(0))
          .isInstanceOf(JcclException.class)
          .hasMessageContaining(failure == Failure.ABORT ? "aborted" : "waited 0.3 s");
      awaitKernels(ranks, 0);
      GpuRanks.fill(out.get(0), REUSED);
      GpuRanks.fill(in.get(0), REUSED);
    }
    assertThatThrownBy(() -> ranks.finish(1)).isInstanceOf(JcclException.class);
    awaitKernels(ranks, 1);
    assertThat(distinctInts(out.get(0))).containsExactly(REUSED);
    assertThat(distinctInts(in.get(0))).containsExactly(REUSED);
    assertThat(distinctInts(in.get(1))).containsExactly(UNTOUCHED);
  }

  private static void awaitKernels(GpuRanks ranks, int rank) {
    cuda("cuStreamSynchronize", ranks.stream(rank).handle());
  }
}
