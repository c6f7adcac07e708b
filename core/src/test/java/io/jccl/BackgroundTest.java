package io.jccl;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.jccl.testing.ProcessRanks;
import io.jccl.testing.ThreadRanks;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** Tests groups, {@code submit} and {@link Work}. Most tests call both ranks from one thread. */
class BackgroundTest {
  private final List<Communicator> comms = Communicator.initAll(2, ThreadRanks.CONFIG);
  private final Communicator zero = comms.get(0);
  private final Communicator one = comms.get(1);

  @AfterEach
  void close() {
    comms.forEach(Communicator::abort);
    comms.forEach(Communicator::close);
  }

  private static Work sum(Communicator comm, Buffer data) {
    return comm.submit(calls -> calls.allReduce(data, data, ReduceOp.SUM));
  }

  @Test
  void oneThreadDrivesAllRanks() {
    int[] a = {1};
    int[] b = {2};
    Work first = sum(zero, Buffer.of(a));
    assertThat(first.await(Duration.ofMillis(20))).isFalse();
    assertThat(first.isDone()).isFalse();
    sum(one, Buffer.of(b)).await();
    assertThat(first.await(Duration.ofDays(400_000))).isTrue();
    assertThat(a).containsExactly(3).isEqualTo(b);
  }

  @Test
  void blockingCallsTakeTheirPlaceBehindSubmittedOnes() {
    ThreadRanks.run(
        3,
        comm -> {
          try (Arena arena = Arena.ofConfined()) {
            int[] data = new int[20_000];
            MemorySegment result = arena.allocate(JAVA_INT, data.length);
            for (int i = 1; i <= 200; i++) {
              data[19_999] = i;
              Work earlier = sum(comm, Buffer.of(data));
              comm.allReduce(Buffer.of(data), Buffer.of(result, DataType.INT32), ReduceOp.SUM);
              assertThat(earlier.isDone()).isTrue();
              assertThat(result.getAtIndex(JAVA_INT, 19_999)).isEqualTo(9 * i);
            }
          }
        });
  }

  @Test
  void groupThatThrowsStartsNothing() {
    int[] data = {5};
    Buffer buffer = Buffer.of(data);
    for (Communicator comm : List.of(zero, one)) {
      assertThatThrownBy(
              () ->
                  comm.group(
                      calls -> {
                        calls.allReduce(buffer, buffer, ReduceOp.PROD);
                        throw new ArithmeticException("the user's own");
                      }))
          .isInstanceOf(ArithmeticException.class);
    }
    Work other = sum(one, Buffer.of(new int[] {2}));
    zero.group(outer -> outer.group(inner -> inner.allReduce(buffer, buffer, ReduceOp.SUM)));
    other.await();
    assertThat(data).containsExactly(7);
  }

  @Test
  void groupOnlyRecordsOnItsArgumentAndWhileItRuns() {
    assertThatIllegalStateException().isThrownBy(() -> zero.group(_ -> zero.barrier()));
    assertThatIllegalStateException().isThrownBy(() -> zero.submit(_ -> zero.close()));
    AtomicReference<Collectives> leaked = new AtomicReference<>();
    zero.group(leaked::set);
    assertThatIllegalStateException().isThrownBy(leaked.get()::barrier);
    zero.submit(leaked::set).await();
    assertThatIllegalStateException().isThrownBy(leaked.get()::barrier);
  }

  @Test
  void secondThreadIsRefused() {
    zero.group(
        _ ->
            ThreadRanks.threads(
                1,
                _ ->
                    assertThatIllegalStateException()
                        .isThrownBy(zero::barrier)
                        .withMessageContaining("one thread at a time")));
  }

  @Test
  void confinedMemoryIsRefused() {
    try (Arena arena = Arena.ofConfined()) {
      Buffer confined = Buffer.of(arena.allocate(8), DataType.INT32);
      assertThatIllegalArgumentException()
          .isThrownBy(() -> sum(zero, confined))
          .withMessageContaining("confined");
    }
  }

  @Test
  void blockedCallbackHoldsUpNothing() {
    CompletableFuture<Void> release = new CompletableFuture<>();
    Work first = zero.submit(Collectives::barrier);
    CompletableFuture<Void> callback = first.toCompletableFuture().thenRun(release::join);
    first.toCompletableFuture().cancel(true);
    Work second = zero.submit(Collectives::barrier);
    one.barrier();
    one.barrier();
    second.await();
    first.await();
    assertThat(callback).isNotDone();
    release.complete(null);
    callback.join();
  }

  @Test
  void failureReachesTheWorkItsFutureAndCheck() {
    Work work = sum(zero, Buffer.of(new int[2]));
    CompletableFuture<Void> future = work.toCompletableFuture();
    zero.check();
    Work other = sum(one, Buffer.of(new int[3]));
    assertThatThrownBy(work::await).isInstanceOf(MismatchException.class);
    assertThatThrownBy(other::await).isInstanceOf(MismatchException.class);
    assertThatThrownBy(future::join).hasCauseInstanceOf(MismatchException.class);
    assertThatThrownBy(zero::check).isInstanceOf(MismatchException.class);
  }

  @Test
  void closeFinishesPendingWork() {
    int[] data = {1};
    Work work = sum(zero, Buffer.of(data));
    Work other = sum(one, Buffer.of(new int[] {2}));
    zero.close();
    assertThat(work.isDone()).isTrue();
    assertThat(data).containsExactly(3);
    other.await();
  }

  @Test
  void ourBufferClosedInFlightLastsUntilItsCallEnds() {
    Buffer doomed = zero.allocate(DataType.INT32, 100_000);
    MemorySegment memory = doomed.segment();
    memory.setAtIndex(JAVA_INT, 99_999, 7);
    Work work = sum(zero, doomed);
    doomed.close();
    int[] data = new int[100_000];
    sum(one, Buffer.of(data)).await();
    work.await();
    assertThat(data[99_999]).isEqualTo(7);
    assertThat(memory.scope().isAlive()).isFalse();
  }

  @Test
  void usersArenaClosedInFlightIsAnException() {
    Arena arena = Arena.ofShared();
    Work work = sum(zero, Buffer.of(arena.allocate(400_000), DataType.INT32));
    arena.close();
    assertThatThrownBy(() -> sum(one, Buffer.of(new int[100_000])).await())
        .isInstanceOf(JcclException.class);
    assertThatThrownBy(work::await)
        .isInstanceOf(JcclException.class)
        .hasMessageContaining("closed");
  }

  @Test
  void millionCallsUnderGarbageCollection() throws Exception {
    ProcessRanks.run(2, BackgroundTest.class, "submitMillionCalls");
  }

  @ProcessRanks.FullSpeed
  @SuppressWarnings("ModifiedButNotUsed") // the garbage is only there to be collected
  static void flood(Communicator comm) {
    @SuppressWarnings("ArrayRecordComponent")
    record Sum(Work work, int[] data, int expected) {}
    Queue<Sum> pending = new ArrayDeque<>();
    List<byte[]> garbage = new ArrayList<>();
    for (int i = 0; i < 1_000_000 || !pending.isEmpty(); i++) {
      if (i < 1_000_000) {
        int[] data = {i + comm.rank()};
        pending.add(new Sum(sum(comm, Buffer.of(data)), data, 2 * i + 1));
        garbage.add(new byte[1000]);
      }
      if (i % 5000 == 0) {
        garbage.clear();
        for (Sum sum; (sum = pending.poll()) != null; ) {
          sum.work.await();
          assertThat(sum.data[0]).isEqualTo(sum.expected);
        }
      }
    }
  }
}
