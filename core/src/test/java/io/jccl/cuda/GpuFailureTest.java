package io.jccl.cuda;

import static io.jccl.ReduceOp.MAX;
import static io.jccl.ReduceOp.SUM;
import static io.jccl.cuda.Crew.distinctInts;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.CudaStream;
import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.MismatchException;
import io.jccl.RankFailedException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeoutException;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Every wait on a GPU ends with the right exception, and leaves the GPU usable. */
@ExtendWith(NeedsGpu.class)
class GpuFailureTest {
  private static final int[] COUNTS = {100, 100_000, NeedsGpu.isEmulated() ? 300_000 : 3_000_000};

  @AfterEach
  void theGpuStillWorksAndNoThreadIsLeft() {
    try (Crew crew = new Crew(2, Way.EXPOSED_STREAM)) {
      List<Buffer> data = crew.numbered(10);
      crew.forEachRank(rank -> crew.startSum(rank, data.get(rank)));
      crew.finish(0);
      assertThat(distinctInts(data.get(0))).containsExactly(3);
    }
    assertThat(Thread.getAllStackTraces().keySet())
        .noneMatch(thread -> thread.getName().startsWith("jccl-gpu"));
  }

  @ParameterizedTest
  @EnumSource
  void unequalCountsFailEveryRankAndTouchNothing(Way way) {
    int[][] pairs = {{1000, 1001}, {0, 1}, {10, 100_000}, {3_000_000, 10}, {3_000_000, 100_000}};
    for (int[] counts : pairs) {
      try (Crew crew = new Crew(3, way)) {
        List<Buffer> data = crew.numbered(Math.max(counts[0], counts[1]));
        crew.forEachRank(rank -> crew.startSum(rank, data.get(rank).slice(0, counts[rank / 2])));
        for (int rank = 0; rank < 3; rank++) {
          assertFails(crew, rank, MismatchException.class, counts[0] + " x", counts[1] + " x");
          assertThat(distinctInts(data.get(rank))).containsExactly(rank + 1);
        }
      }
    }
  }

  @ParameterizedTest
  @EnumSource
  void unequalOpsFailEveryRank(Way way) {
    try (Crew crew = new Crew(2, way)) {
      List<Buffer> data = crew.numbered(10);
      crew.startSum(0, data.get(0));
      crew.start(1, c -> c.allReduce(data.get(1), data.get(1), MAX));
      crew.forEachRank(rank -> assertFails(crew, rank, MismatchException.class, "SUM", "MAX"));
    }
  }

  @Test
  void aHostCallAgainstAGpuCallIsAMismatch() {
    try (Crew crew = new Crew(2, Way.EXPOSED_STREAM)) {
      crew.startSum(0, crew.filled(0, 10, 1));
      Buffer host = Buffer.of(new int[10]);
      assertThatThrownBy(() -> crew.rank(1).allReduce(host, host, SUM))
          .isInstanceOf(MismatchException.class);
      assertFails(crew, 0, MismatchException.class, "on a GPU");
    }
  }

  @ParameterizedTest
  @EnumSource
  void abortEndsAllCallsHereAndOnPeers(Way way) {
    for (int count : COUNTS) {
      try (Crew crew = new Crew(3, way)) {
        List<Buffer> data = crew.numbered(count);
        for (int call = 0; call < 40; call++) {
          crew.startSum(call % 2, data.get(call % 2));
        }
        crew.rank(1).abort();
        assertFails(crew, 1, JcclException.class, "aborted");
        assertFails(crew, 0, RankFailedException.class, "rank 1");
        assertThat(distinctInts(data.get(0))).containsExactly(1);
      }
    }
  }

  @ParameterizedTest
  @EnumSource
  void abortInFullFlowEndsEveryRank(Way way) {
    for (int count : COUNTS) {
      try (Crew crew = new Crew(4, way)) {
        List<Buffer> data = crew.numbered(count);
        crew.inThreads(
            Thread.ofPlatform(),
            rank ->
                assertThatThrownBy(
                        () -> {
                          for (int call = 1; call < 1_000_000; call++) {
                            crew.startSum(rank, data.get(rank));
                            if (call % 50 == 0) {
                              crew.finish(rank);
                            } else if (call == 175 && rank == 2) {
                              crew.rank(rank).abort();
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
  void aTimeOutNamesTheRankThatIsLate(Way way) {
    try (Crew crew = new Crew(3, way, Duration.ofMillis(400))) {
      List<Buffer> data = crew.numbered(100_000);
      crew.startSum(0, data.get(0));
      crew.startSum(1, data.get(1));
      // Whichever rank times out first fails the other.
      assertThatThrownBy(() -> crew.finish(0))
          .isInstanceOfAny(JcclTimeoutException.class, RankFailedException.class)
          .hasMessageContainingAll("allReduce(100000 x INT32", "rank 2");
      assertThatThrownBy(() -> crew.finish(1)).isInstanceOf(JcclException.class);
    }
  }

  @ParameterizedTest
  @EnumSource
  void survivorsShrinkAndKeepTheirBuffers(Way way) {
    try (Crew crew = new Crew(3, way)) {
      List<Buffer> sums = crew.numbered(100_000);
      crew.forEachRank(rank -> crew.startSum(rank, sums.get(rank)));
      crew.forEachRank(crew::finish);
      crew.startSum(0, crew.filled(0, 100_000, 1));
      crew.rank(1).abort();
      crew.rank(1).close();
      assertFails(crew, 0, RankFailedException.class, "rank 1", "aborted");
      crew.inThreads(
          Thread.ofPlatform(),
          rank -> {
            if (rank != 1) {
              try (Communicator rest = crew.rank(rank).shrink()) {
                crew.rank(rank).close();
                assertThat(List.of(rest.parentProgress(0), rest.parentProgress(1)))
                    .containsOnly(1L);
                rest.allReduce(sums.get(rank), sums.get(rank), SUM);
                assertThat(distinctInts(sums.get(rank))).containsExactly(2 * crew.total());
              }
            }
          });
    }
  }

  @ParameterizedTest
  @EnumSource
  void aPeerThatClosesEarlyIsNamed(Way way) {
    try (Crew crew = new Crew(2, way)) {
      crew.startSum(0, crew.filled(0, 100_000, 1));
      crew.rank(1).close();
      assertFails(crew, 0, RankFailedException.class, "rank 1", "closed");
    }
  }

  @ParameterizedTest
  @EnumSource
  void aPeerThatClosesAfterItsCallDoesNoHarm(Way way) {
    try (Crew crew = new Crew(2, way)) {
      List<Buffer> data = crew.numbered(3_000_000);
      crew.forEachRank(rank -> crew.startSum(rank, data.get(rank)));
      crew.rank(1).close();
      crew.finish(0);
      assertThat(distinctInts(data.get(0))).containsExactly(3);
    }
  }

  @Test
  void aPeerWhoseCallWasRefusedIsNamed() {
    try (Crew crew = new Crew(2, Way.EXPOSED_STREAM)) {
      List<Buffer> data = crew.numbered(10);
      crew.startSum(0, data.get(0));
      assertThatIllegalArgumentException()
          .isThrownBy(() -> crew.rank(1).allReduce(data.get(1), data.get(1).slice(0, 5), SUM));
      assertFails(crew, 0, RankFailedException.class, "rank 1", "did not make its call");
    }
  }

  @Test
  void aPeerWhoseStreamWasRefusedIsNamed() {
    try (Crew crew = new Crew(2, Way.EXPOSED_STREAM)) {
      crew.startSum(0, crew.filled(0, 10, 1));
      crew.stream(1).close();
      assertThatIllegalArgumentException().isThrownBy(() -> crew.rank(1).on(crew.stream(1)));
      assertFails(crew, 0, RankFailedException.class, "rank 1", "did not make its call");
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aCallThatFailsEndsOnlyAfterItsKernel(boolean submitted) {
    try (Crew crew = new Crew(2, Way.EXPOSED_STREAM);
        Barrier barrier = new Barrier()) {
      List<Buffer> data = crew.numbered(100_000);
      barrier.block(crew.stream(0));
      crew.startSum(0, data.get(0)); // keeps the next call's kernel queued
      crew.startSum(1, data.get(1));
      crew.startSum(1, data.get(1));
      CompletableFuture<Void> call =
          submitted
              ? crew.rank(0)
                  .submit(c -> c.allReduce(data.get(0), data.get(0), SUM))
                  .toCompletableFuture()
              : CompletableFuture.runAsync(
                  () -> crew.rank(0).allReduce(data.get(0), data.get(0), SUM));
      assertThatThrownBy(() -> call.get(200, MILLISECONDS)).isInstanceOf(TimeoutException.class);
      crew.rank(0).abort();
      assertThatThrownBy(() -> call.get(200, MILLISECONDS)).isInstanceOf(TimeoutException.class);
      barrier.lift();
      assertThatThrownBy(call::join).hasMessageContaining("aborted");
      assertThatThrownBy(crew.rank(1)::check).hasMessageContaining("aborted");
    }
  }

  @ParameterizedTest
  @EnumSource
  void aRankThatIsFarAheadStillTimesOut(Way way) {
    try (Crew crew = new Crew(3, way, Duration.ofMillis(400))) {
      List<Buffer> data = crew.numbered(10);
      crew.stream(0).handle();
      assertThatThrownBy(
              () -> {
                for (int call = 0; call < 3000; call++) {
                  crew.startSum(1, data.get(1));
                }
                for (int call = 0; call < 3000; call++) {
                  crew.rank(0).on(crew.stream(0)).allReduce(data.get(0), data.get(0), SUM);
                }
                crew.stream(0).synchronize();
              })
          .isInstanceOf(JcclException.class)
          .hasMessageContaining("allReduce(10 x INT32");
      assertThatThrownBy(crew.rank(1)::check).isInstanceOf(JcclException.class);
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"PRIVATE_STREAM", "EXPOSED_STREAM"})
  void everyWrapperOfAStreamThrowsItsFailure(Way way) {
    try (Crew crew = new Crew(2, way)) {
      crew.startSum(0, crew.filled(0, 10, 1));
      CudaStream wrapper = crew.device.wrapStream(crew.stream(0).handle());
      crew.rank(1).abort();
      assertThatThrownBy(wrapper::synchronize).isInstanceOf(RankFailedException.class);
      crew.stream(1).synchronize(); // it had no part in that
    }
  }

  @Test
  void anInterruptEndsSynchronize() {
    try (Crew crew = new Crew(2, Way.EXPOSED_STREAM)) {
      crew.startSum(0, crew.filled(0, 10, 1));
      Thread.currentThread().interrupt();
      assertFails(crew, 0, JcclException.class, "interrupted");
      assertThat(Thread.interrupted()).isTrue();
    }
  }

  @Test
  void ranksCannotShareAStream() {
    for (boolean isDefault : List.of(false, true)) {
      try (Crew crew = new Crew(2, Way.PRIVATE_STREAM)) {
        List<Buffer> data = crew.numbered(10);
        CudaStream shared = isDefault ? crew.device.wrapStream(0) : crew.stream(0);
        crew.rank(0).on(shared).allReduce(data.get(0), data.get(0), SUM);
        assertThatIllegalArgumentException()
            .isThrownBy(() -> crew.rank(1).on(shared).allReduce(data.get(1), data.get(1), SUM))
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

  private static void assertFails(Crew crew, int rank, Class<?> kind, String... words) {
    assertThatThrownBy(() -> crew.finish(rank)).isInstanceOf(kind).hasMessageContainingAll(words);
    assertThatThrownBy(crew.rank(rank)::check).isInstanceOf(kind);
  }
}
