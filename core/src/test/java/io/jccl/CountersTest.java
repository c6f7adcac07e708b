package io.jccl;

import static java.time.Duration.ZERO;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ThreadRanks;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests the {@link Counters} that a communicator keeps of its calls. */
class CountersTest {
  private static final Duration DELAY = Duration.ofMillis(100);

  @Test
  void everyCallIsCountedWithTheBytesOfItsLongerBuffer() {
    ThreadRanks.run(
        2,
        comm -> {
          assertThat(comm.counters()).isEqualTo(new Counters(0, 0, ZERO, ZERO));
          comm.allReduce(floats(10), floats(10), ReduceOp.SUM);
          comm.gather(floats(100), floats(200), 0);
          comm.submit(
                  calls -> {
                    calls.send(floats(1000), 1 - comm.rank());
                    calls.recv(floats(1000), 1 - comm.rank());
                  })
              .await();
          List<Buffer> sendParts = List.of(floats(comm.rank()), floats(comm.rank()));
          comm.allToAll(sendParts, List.of(floats(0), floats(1)));
          comm.barrier();
          assertThatThrownBy(() -> comm.reduce(floats(1), floats(1), ReduceOp.SUM, 2))
              .isInstanceOf(IllegalArgumentException.class);
          comm.close();
          assertThat(comm.counters().calls()).isEqualTo(6);
          assertThat(comm.counters().bytes())
              .isEqualTo(4L * (10 + 2000 + (comm.rank() == 0 ? 200 + 1 : 100 + 2)));
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"aa", "ab"})
  void waitingTimeGrowsDuringACallAndIdleTimeIsNotCounted(String layout) throws Exception {
    List<Communicator> ranks = LoopbackMachines.open(layout, "");
    try (Communicator early = ranks.get(0);
        Communicator late = ranks.get(1)) {
      long start = System.nanoTime();
      CompletableFuture<Void> barrier = CompletableFuture.runAsync(early::barrier);
      while (early.counters().waiting().compareTo(DELAY) < 0) {
        Thread.sleep(10);
      }
      late.barrier();
      barrier.join();
      Duration elapsed = Duration.ofNanos(System.nanoTime() - start);
      Counters after = early.counters();
      assertThat(after.time()).isBetween(after.waiting(), elapsed);
      assertThat(late.counters().time()).isLessThan(elapsed.minus(DELAY));

      Thread.sleep(DELAY);
      early.group(_ -> {});
      Thread.sleep(DELAY);
      Work work = early.submit(Collectives::barrier);
      late.barrier();
      work.await();
      elapsed = Duration.ofNanos(System.nanoTime() - start);
      assertThat(early.counters().time())
          .isGreaterThan(after.time())
          .isLessThan(elapsed.minus(DELAY.multipliedBy(2)));
    }
  }

  @Test
  void smallCallsAreTimedOnlyAfterCountersAreReadAndLargeCallsAlways() {
    try (Communicator small = Communicator.initAll(1).getFirst();
        Communicator large = Communicator.initAll(1).getFirst()) {
      small.allReduce(floats(2), floats(2), ReduceOp.SUM);
      assertThat(small.counters().time()).isZero();
      small.allReduce(floats(2), floats(2), ReduceOp.SUM);
      assertThat(small.counters().time()).isPositive();
      large.allReduce(floats(16_384), floats(16_384), ReduceOp.SUM);
      assertThat(large.counters().time()).isPositive();
      assertThat(large.counters().waiting()).isZero();
    }
  }

  private static Buffer floats(int count) {
    return Buffer.of(new float[count]);
  }
}
