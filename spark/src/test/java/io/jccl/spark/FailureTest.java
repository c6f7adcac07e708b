package io.jccl.spark;

import static io.jccl.spark.RanksTest.total;
import static io.jccl.spark.SharedCluster.SPARK;
import static io.jccl.spark.SharedCluster.pair;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatNoException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.JcclException;
import io.jccl.MismatchException;
import io.jccl.RankFailedException;
import io.jccl.ReduceOp;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.spark.SparkException;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * Tests failures and retries. The tests' time-out is far below JCCL_TIMEOUT, so no wait here can
 * end by JCCL_TIMEOUT.
 */
@Tag("slow")
class FailureTest {
  private static final Duration FOREVER = Duration.ofHours(1);

  private FileSignals fileSignals;

  @BeforeEach
  void makeSignals(@TempDir Path folder) {
    fileSignals = new FileSignals(folder.toString());
  }

  @Test
  void theFunctionsExceptionIsTheCauseEvenIfItsPeersFailFirst() {
    RankFunction<Integer, Integer> function =
        (comm, rows) -> {
          if (comm.rank() == 2) {
            comm.abort();
            Thread.sleep(500);
            throw new IOException("bad row in attempt " + attempt());
          } else if (comm.rank() == 1) {
            throw new JcclException(6, "another member failed to grow");
          } else if (comm.rank() == 3) {
            Thread.sleep(FOREVER); // occupies a slot that the retry needs
          }
          return total(comm, rows);
        };

    Throwable failure =
        catchThrowable(() -> SparkRanks.of(SPARK.parallelize(List.of(1), 4)).run(function));

    assertThat(failure).isInstanceOf(JcclException.class).hasMessageContaining("bad row");
    assertThat(failure).cause().isInstanceOf(IOException.class).hasMessage("bad row in attempt 1");
    assertThat(failure.getSuppressed()).singleElement().isInstanceOf(SparkException.class);
  }

  @Test
  void mismatchExceptionReachesTheDriver() {
    RankFunction<Integer, Integer> function =
        (comm, _) -> {
          Buffer data = Buffer.of(new int[1 + comm.rank()]);
          comm.allReduce(data, data, ReduceOp.SUM);
          return 0;
        };

    assertThatThrownBy(() -> SparkRanks.of(pair()).run(function))
        .hasCauseInstanceOf(MismatchException.class);
  }

  @Test
  void theRetryWorksInTheSameExecutorsAndARankThatLingersIsRefused() throws Exception {
    FileSignals signals = fileSignals;
    List<Long> executors = SharedCluster.CLUSTER.executors().map(ProcessHandle::pid).toList();

    List<Integer> totals =
        SparkRanks.of(pair())
            .run(
                (comm, rows) -> {
                  if (attempt() == 0) {
                    failOrLinger(comm, signals);
                  }
                  signals.send("retry " + comm.rank(), "");
                  signals.await("old rank");
                  return total(comm, rows);
                });

    assertThat(totals).containsExactly(3, 3);
    assertThat(signals.await("old rank")).contains("io.jccl.");
    assertThat(SharedCluster.CLUSTER.executors().map(ProcessHandle::pid)).containsAll(executors);
  }

  private static void failOrLinger(Communicator comm, FileSignals signals) throws IOException {
    if (comm.rank() == 1) {
      signals.await("retry 0");
      Throwable refusal = catchThrowable(() -> total(comm, List.of(1000).iterator()));
      signals.send("old rank", String.valueOf(refusal));
    }
    throw new IOException("the first attempt fails");
  }

  @Test
  void ranksThatSucceedWhileOneFailsRunAgainToo() {
    RankFunction<Integer, Integer> function =
        (comm, _) -> {
          comm.barrier();
          if (attempt() == 0 && comm.rank() == 0) {
            throw new IOException("after the last call");
          }
          Thread.sleep(2L * comm.rank()); // ends between that failure and Spark's kill
          return attempt();
        };

    assertThat(SparkRanks.of(SPARK.parallelize(List.of(1), 4)).run(function)).containsOnly(1);
  }

  @Test
  void aKilledExecutorEndsItsPeerAndTheRetryUsesItsReplacement() throws Exception {
    FileSignals signals = fileSignals;
    RankFunction<Integer, Integer> function =
        (comm, rows) -> {
          if (attempt() == 0) {
            comm.barrier();
            signals.send("pid " + comm.rank(), ProcessHandle.current().pid());
            if (comm.rank() == 0) {
              Thread.sleep(FOREVER);
            }
            try {
              comm.barrier();
            } catch (RankFailedException e) {
              signals.send("blamed", e.ranks());
              throw e;
            }
          }
          return total(comm, rows);
        };
    var totals = CompletableFuture.supplyAsync(() -> SparkRanks.of(pair()).run(function));

    assertThat(signals.await("pid 0")).isNotEqualTo(signals.await("pid 1"));
    ProcessHandle.of(Long.parseLong(signals.await("pid 0"))).orElseThrow().destroyForcibly();

    assertThat(totals.get()).containsExactly(3, 3);
    assertThat(signals.await("blamed")).isEqualTo("[0]");
    TaskSlots.await(
        SPARK.parallelize(List.of(), SharedCluster.SLOTS).rdd(), () -> true); // for the other tests
  }

  @Test
  void cancellingEndsRanksThatWaitForEachOther() throws Exception {
    var failure = CompletableFuture.supplyAsync(() -> catchThrowable(this::runStuckRanks));
    awaitBoth("stuck");

    SPARK.cancelAllJobs();

    assertThat(failure.get()).cause().hasMessageContaining("cancelled");
    awaitBoth("ended");
  }

  @Test
  void anInterruptCancelsTheJobAndKeepsTheFlag() throws Exception {
    CompletableFuture<String> outcome = new CompletableFuture<>();
    Thread caller =
        Thread.ofPlatform()
            .start(
                () -> {
                  Throwable failure = catchThrowable(this::runStuckRanks);
                  outcome.complete(failure.getMessage() + ", flag " + Thread.interrupted());
                });
    awaitBoth("stuck");

    caller.interrupt();

    assertThat(outcome.get()).contains("interrupted", "flag true");
    awaitBoth("ended");
  }

  /** One rank sleeps, and the other waits for it in a communicator that they have split off. */
  private void runStuckRanks() {
    FileSignals signals = fileSignals;
    SparkRanks.of(pair())
        .run(
            (comm, rows) -> {
              try (Communicator child = comm.split(0, 0)) {
                signals.send("stuck " + comm.rank(), "");
                Thread.sleep(comm.rank() == 0 ? FOREVER : Duration.ZERO);
                return total(child, rows);
              } finally {
                signals.send("ended " + comm.rank(), "");
              }
            });
  }

  private void awaitBoth(String signal) throws IOException {
    fileSignals.await(signal + " 0");
    fileSignals.await(signal + " 1");
  }

  @Test
  void tooFewSlotsIsAClearError() {
    String waitTimeKey = "spark.scheduler.maxRegisteredResourcesWaitingTime";
    JavaRDD<Integer> five = SPARK.parallelize(List.of(1), SharedCluster.SLOTS + 1);
    SPARK.sc().conf().set(waitTimeKey, "200ms");
    try {
      assertThatExceptionOfType(JcclException.class)
          .isThrownBy(() -> SparkRanks.of(five).run(RanksTest::total))
          .withMessageContainingAll("5 partitions", "4 task slots", "repartition(4)", waitTimeKey);
      // A job that was cancelled meanwhile has its own cause, so the wait must not throw.
      assertThatNoException().isThrownBy(() -> TaskSlots.await(five.rdd(), () -> false));
    } finally {
      SPARK.sc().conf().remove(waitTimeKey);
    }
  }

  private static int attempt() {
    return TaskContext.get().stageAttemptNumber();
  }
}
