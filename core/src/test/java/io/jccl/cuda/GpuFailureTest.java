package io.jccl.cuda;

import static io.jccl.ReduceOp.MAX;
import static io.jccl.ReduceOp.SUM;
import static io.jccl.cuda.GpuRanks.distinctInts;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.CudaStream;
import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.MismatchException;
import io.jccl.RankFailedException;
import io.jccl.trace.Log;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeoutException;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Checks that every wait on a GPU ends with the right exception, and leaves the GPU usable. */
@ExtendWith(NeedsGpu.class)
class GpuFailureTest {
  private static final int[] COUNTS = {100, 100_000, NeedsGpu.isEmulated() ? 300_000 : 3_000_000};

  @AfterEach
  void theGpuStillWorksAndNoThreadIsLeft() {
    try (GpuRanks ranks = new GpuRanks(2, CallMode.EXPOSED_STREAM)) {
      List<Buffer> data = ranks.numbered(10);
      ranks.forEachRank(rank -> ranks.startSum(rank, data.get(rank)));
      ranks.finish(0);
      assertThat(distinctInts(data.get(0))).containsExactly(3);
    }
    assertThat(Thread.getAllStackTraces().keySet())
        .noneMatch(thread -> thread.getName().startsWith("jccl-gpu"));
  }

  @ParameterizedTest
  @EnumSource
  void unequalCountsFailEveryRankAndTouchNothing(CallMode mode) {
    int[][] pairs = {{1000, 1001}, {0, 1}, {10, 100_000}, {3_000_000, 10}, {3_000_000, 100_000}};
    for (int[] counts : pairs) {
      try (GpuRanks ranks = new GpuRanks(3, mode)) {
        List<Buffer> data = ranks.numbered(Math.max(counts[0], counts[1]));
        ranks.forEachRank(rank -> ranks.startSum(rank, data.get(rank).slice(0, counts[rank / 2])));
        for (int rank = 0; rank < 3; rank++) {
          assertFails(ranks, rank, MismatchException.class, counts[0] + " x", counts[1] + " x");
          assertThat(distinctInts(data.get(rank))).containsExactly(rank + 1);
        }
      }
    }
  }

  @ParameterizedTest
  @EnumSource
  void unequalOpsFailEveryRank(CallMode mode) {
    try (GpuRanks ranks = new GpuRanks(2, mode)) {
      List<Buffer> data = ranks.numbered(10);
      ranks.startSum(0, data.get(0));
      ranks.start(1, c -> c.allReduce(data.get(1), data.get(1), MAX));
      ranks.forEachRank(rank -> assertFails(ranks, rank, MismatchException.class, "SUM", "MAX"));
    }
  }

  @Test
  void aHostCallAgainstAGpuCallIsAMismatch() {
    try (GpuRanks ranks = new GpuRanks(2, CallMode.EXPOSED_STREAM)) {
      ranks.startSum(0, ranks.filled(0, 10, 1));
      Buffer host = Buffer.of(new int[10]);
      assertThatThrownBy(() -> ranks.rank(1).allReduce(host, host, SUM))
          .isInstanceOf(MismatchException.class);
      assertFails(ranks, 0, MismatchException.class, "on a GPU");
    }
  }

  @ParameterizedTest
  @EnumSource
  void abortEndsAllCallsHereAndOnPeers(CallMode mode) {
    for (int count : COUNTS) {
      try (GpuRanks ranks = new GpuRanks(3, mode)) {
        List<Buffer> data = ranks.numbered(count);
        for (int call = 0; call < 40; call++) {
          ranks.startSum(call % 2, data.get(call % 2));
        }
        ranks.rank(1).abort();
        assertFails(ranks, 1, JcclException.class, "aborted");
        assertFails(ranks, 0, RankFailedException.class, "rank 1");
        assertThat(distinctInts(data.get(0))).containsExactly(1);
      }
    }
  }

  @ParameterizedTest
  @EnumSource
  @Tag("slow")
  void abortDuringRunningCallsEndsEveryRank(CallMode mode) {
    for (int count : COUNTS) {
      try (GpuRanks ranks = new GpuRanks(4, mode)) {
        List<Buffer> data = ranks.numbered(count);
        ranks.inThreads(
            Thread.ofPlatform(),
            rank ->
                assertThatThrownBy(
                        () -> {
                          for (int call = 1; call < 1_000_000; call++) {
                            ranks.startSum(rank, data.get(rank));
                            if (call % 50 == 0) {
                              ranks.finish(rank);
                            } else if (call == 175 && rank == 2) {
                              ranks.rank(rank).abort();
                            }
                          }
                        })
                    .isInstanceOf(JcclException.class)
                    .hasMessageContaining("aborted"));
      }
    }
  }

  @ParameterizedTest
  @EnumSource
  void aTimeOutNamesTheRankThatIsLate(CallMode mode) {
    try (GpuRanks ranks = new GpuRanks(3, mode, Duration.ofMillis(400))) {
      List<Buffer> data = ranks.numbered(100_000);
      ranks.startSum(0, data.get(0));
      ranks.startSum(1, data.get(1));
      // Whichever rank times out first fails the other.
      assertThatThrownBy(() -> ranks.finish(0))
          .isInstanceOfAny(JcclTimeoutException.class, RankFailedException.class)
          .hasMessageContainingAll("allReduce(100000 x INT32", "rank 2");
      assertThatThrownBy(() -> ranks.finish(1)).isInstanceOf(JcclException.class);
    }
  }

  @ParameterizedTest
  @EnumSource
  void survivorsShrinkAndKeepTheirBuffers(CallMode mode) {
    try (GpuRanks ranks = new GpuRanks(3, mode)) {
      List<Buffer> sums = ranks.numbered(100_000);
      ranks.forEachRank(rank -> ranks.startSum(rank, sums.get(rank)));
      ranks.forEachRank(ranks::finish);
      ranks.startSum(0, ranks.filled(0, 100_000, 1));
      ranks.rank(1).abort();
      ranks.rank(1).close();
      assertFails(ranks, 0, RankFailedException.class, "rank 1", "aborted");
      ranks.inThreads(
          Thread.ofPlatform(),
          rank -> {
            if (rank != 1) {
              try (Communicator rest = ranks.rank(rank).shrink()) {
                ranks.rank(rank).close();
                assertThat(List.of(rest.parentProgress(0), rest.parentProgress(1)))
                    .containsOnly(1L);
                rest.allReduce(sums.get(rank), sums.get(rank), SUM);
                assertThat(distinctInts(sums.get(rank))).containsExactly(2 * ranks.total());
              }
            }
          });
    }
  }

  @ParameterizedTest
  @EnumSource
  void aPeerThatClosesEarlyIsNamed(CallMode mode) {
    try (GpuRanks ranks = new GpuRanks(2, mode)) {
      ranks.startSum(0, ranks.filled(0, 100_000, 1));
      ranks.rank(1).close();
      assertFails(ranks, 0, RankFailedException.class, "rank 1", "closed");
    }
  }

  @ParameterizedTest
  @EnumSource
  void aPeerThatClosesAfterItsCallDoesNoHarm(CallMode mode) {
    try (GpuRanks ranks = new GpuRanks(2, mode)) {
      List<Buffer> data = ranks.numbered(3_000_000);
      ranks.forEachRank(rank -> ranks.startSum(rank, data.get(rank)));
      ranks.rank(1).close();
      ranks.finish(0);
      assertThat(distinctInts(data.get(0))).containsExactly(3);
    }
  }

  @Test
  void aPeerWhoseCallWasRefusedIsNamed() {
    try (GpuRanks ranks = new GpuRanks(2, CallMode.EXPOSED_STREAM)) {
      List<Buffer> data = ranks.numbered(10);
      ranks.startSum(0, data.get(0));
      assertThatIllegalArgumentException()
          .isThrownBy(() -> ranks.rank(1).allReduce(data.get(1), data.get(1).slice(0, 5), SUM));
      assertFails(ranks, 0, RankFailedException.class, "rank 1", "did not make its call");
    }
  }

  @Test
  void aPeerWhoseStreamWasRefusedIsNamed() {
    try (GpuRanks ranks = new GpuRanks(2, CallMode.EXPOSED_STREAM)) {
      ranks.startSum(0, ranks.filled(0, 10, 1));
      ranks.stream(1).close();
      assertThatIllegalArgumentException().isThrownBy(() -> ranks.rank(1).on(ranks.stream(1)));
      assertFails(ranks, 0, RankFailedException.class, "rank 1", "did not make its call");
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aCallThatFailsEndsOnlyAfterItsKernel(boolean submitted) {
    try (GpuRanks ranks = new GpuRanks(2, CallMode.EXPOSED_STREAM);
        StreamBlocker blocker = new StreamBlocker()) {
      List<Buffer> data = ranks.numbered(100_000);
      blocker.block(ranks.stream(0));
      ranks.startSum(0, data.get(0)); // This keeps the next call's kernel queued.
      ranks.startSum(1, data.get(1));
      ranks.startSum(1, data.get(1));
      CompletableFuture<Void> call =
          submitted
              ? ranks
                  .rank(0)
                  .submit(c -> c.allReduce(data.get(0), data.get(0), SUM))
                  .toCompletableFuture()
              : CompletableFuture.runAsync(
                  () -> ranks.rank(0).allReduce(data.get(0), data.get(0), SUM));
      assertThatThrownBy(() -> call.get(200, MILLISECONDS)).isInstanceOf(TimeoutException.class);
      ranks.rank(0).abort();
      assertThatThrownBy(() -> call.get(200, MILLISECONDS)).isInstanceOf(TimeoutException.class);
      blocker.release();
      assertThatThrownBy(call::join).hasMessageContaining("aborted");
      assertThatThrownBy(ranks.rank(1)::check).hasMessageContaining("aborted");
    }
  }

  @Test
  void closeEndsWhileTheBackgroundThreadWaitsForAFailedKernel() throws Exception {
    try (GpuRanks ranks = new GpuRanks(2, CallMode.EXPOSED_STREAM);
        StreamBlocker blocker = new StreamBlocker()) {
      Buffer data = ranks.filled(0, 10, 1);
      blocker.block(ranks.stream(0));
      ranks.startSum(0, data); // This keeps the next call's kernel queued.
      CompletableFuture<Void> call =
          ranks.rank(0).submit(c -> c.allReduce(data, data, SUM)).toCompletableFuture();
      ranks.rank(0).abort();
      assertThatThrownBy(() -> call.get(100, MILLISECONDS)).isInstanceOf(TimeoutException.class);
      CompletableFuture<Void> closing = CompletableFuture.runAsync(ranks.rank(0)::close);
      assertThatThrownBy(() -> closing.get(100, MILLISECONDS)).isInstanceOf(TimeoutException.class);
      blocker.release();
      closing.get(10_000, MILLISECONDS);
    }
  }

  @Test
  void aLateStreamIsToldFromALateRank() {
    try (GpuRanks ranks = new GpuRanks(2, CallMode.EXPOSED_STREAM, Duration.ofMillis(400));
        StreamBlocker blocker = new StreamBlocker()) {
      List<Buffer> data = ranks.numbered(10);
      blocker.block(ranks.stream(1));
      ranks.startSum(0, data.get(0));
      ranks.startSum(1, data.get(1));
      ranks.start(1, calls -> calls.send(data.get(1), 0));
      assertFails(ranks, 0, JcclTimeoutException.class, "has enqueued the call, but its GPU or");
    }
  }

  @Test
  void queuesThatStallTogetherGiveOneWarning() {
    List<String> warnings = new CopyOnWriteArrayList<>();
    try (GpuRanks ranks = new GpuRanks(3, CallMode.EXPOSED_STREAM, Duration.ofSeconds(1))) {
      List<Buffer> data = List.of(ranks.filled(0, 10, 0), ranks.filled(0, 10, 0));
      ranks.start(
          0,
          calls ->
              calls.group(
                  group -> {
                    group.recv(data.get(0), 1);
                    group.recv(data.get(1), 2);
                  }));
      assertThatThrownBy(
              () ->
                  Log.withWarningListener(
                      warnings::add,
                      () -> {
                        ranks.finish(0);
                        return true;
                      }))
          .isInstanceOf(JcclTimeoutException.class);
    }
    assertThat(warnings).filteredOn(text -> text.contains("has waited")).hasSize(1);
  }

  @ParameterizedTest
  @EnumSource
  void aRankThatIsFarAheadStillTimesOut(CallMode mode) {
    try (GpuRanks ranks = new GpuRanks(3, mode, Duration.ofMillis(400))) {
      List<Buffer> data = ranks.numbered(10);
      ranks.stream(0).handle();
      assertThatThrownBy(
              () -> {
                for (int call = 0; call < 3000; call++) {
                  ranks.startSum(1, data.get(1));
                }
                for (int call = 0; call < 3000; call++) {
                  ranks.rank(0).on(ranks.stream(0)).allReduce(data.get(0), data.get(0), SUM);
                }
                ranks.stream(0).synchronize();
              })
          .isInstanceOf(JcclException.class)
          .hasMessageContaining("allReduce(10 x INT32");
      assertThatThrownBy(ranks.rank(1)::check).isInstanceOf(JcclException.class);
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"PRIVATE_STREAM", "EXPOSED_STREAM"})
  void everyWrapperOfAStreamThrowsItsFailure(CallMode mode) {
    try (GpuRanks ranks = new GpuRanks(2, mode)) {
      ranks.startSum(0, ranks.filled(0, 10, 1));
      CudaStream wrapper = ranks.device.wrapStream(ranks.stream(0).handle());
      ranks.rank(1).abort();
      assertThatThrownBy(wrapper::synchronize).isInstanceOf(RankFailedException.class);
      ranks.stream(1).synchronize(); // This stream had no part in the failed call.
    }
  }

  @Test
  void anInterruptEndsSynchronize() {
    try (GpuRanks ranks = new GpuRanks(2, CallMode.EXPOSED_STREAM)) {
      ranks.startSum(0, ranks.filled(0, 10, 1));
      Thread.currentThread().interrupt();
      assertFails(ranks, 0, JcclException.class, "interrupted");
      assertThat(Thread.interrupted()).isTrue();
    }
  }

  @Test
  void ranksCannotShareAStream() {
    assumeTrue(GpuRanks.areThreads(), "only threads know each other's streams");
    for (boolean isDefault : List.of(false, true)) {
      try (GpuRanks ranks = new GpuRanks(2, CallMode.PRIVATE_STREAM)) {
        List<Buffer> data = ranks.numbered(10);
        CudaStream shared = isDefault ? ranks.device.wrapStream(0) : ranks.stream(0);
        ranks.rank(0).on(shared).allReduce(data.get(0), data.get(0), SUM);
        assertThatIllegalArgumentException()
            .isThrownBy(() -> ranks.rank(1).on(shared).allReduce(data.get(1), data.get(1), SUM))
            .withMessageContaining("a stream for each rank");
        assertThatThrownBy(shared::synchronize).hasMessageContaining("a stream for each rank");
      }
    }
  }

  @Test
  void theDefaultStreamsTwoHandlesAreOneStream() {
    GpuDevice device = GpuDevice.open(0);
    assertThat(((GpuStream) device.wrapStream(0)).isSameAs((GpuStream) device.wrapStream(1)))
        .isTrue();
  }

  private static void assertFails(GpuRanks ranks, int rank, Class<?> kind, String... words) {
    assertThatThrownBy(() -> ranks.finish(rank)).isInstanceOf(kind).hasMessageContainingAll(words);
    assertThatThrownBy(ranks.rank(rank)::check).isInstanceOf(kind);
  }
}
