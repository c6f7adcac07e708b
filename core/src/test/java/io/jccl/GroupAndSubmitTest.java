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
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Tests groups, {@code submit} and {@link Work}. Most tests call both ranks from one thread. */
class GroupAndSubmitTest {
  private final List<Communicator> comms = Communicator.initAll(2, ThreadRanks.CONFIG);
  private final Communicator rank0 = comms.get(0);
  private final Communicator rank1 = comms.get(1);

  @AfterEach
  void close() {
    comms.forEach(Communicator::abort);
    comms.forEach(Communicator::close);
  }

  private static Work submitSum(Communicator comm, Buffer data) {
    return comm.submit(calls -> calls.allReduce(data, data, ReduceOp.SUM));
  }

  @Test
  void oneThreadCanSubmitAndAwaitForAllRanks() {
    int[] a = {1};
    int[] b = {2};
    Work first = submitSum(rank0, Buffer.of(a));
    assertThat(first.await(Duration.ofMillis(20))).isFalse();
    assertThat(first.isDone()).isFalse();
    submitSum(rank1, Buffer.of(b)).await();
    assertThat(first.await(Duration.ofDays(400_000))).isTrue();
    assertThat(a).containsExactly(3).isEqualTo(b);
  }

  @Test
  void blockingCallRunsAfterEarlierSubmittedCalls() {
    ThreadRanks.run(
        3,
        comm -> {
          try (Arena arena = Arena.ofConfined()) {
            int[] data = new int[20_000];
            MemorySegment result = arena.allocate(JAVA_INT, data.length);
            for (int i = 1; i <= 200; i++) {
              data[19_999] = i;
              Work earlier = submitSum(comm, Buffer.of(data));
              comm.allReduce(Buffer.of(data), Buffer.of(result, DataType.INT32), ReduceOp.SUM);
              assertThat(earlier.isDone()).isTrue();
              assertThat(result.getAtIndex(JAVA_INT, 19_999)).isEqualTo(9 * i);
            }
          }
        });
  }

  @Test
  void groupWhoseFunctionThrowsStartsNoCall() {
    int[] data = {5};
    Buffer buffer = Buffer.of(data);
    for (Communicator comm : List.of(rank0, rank1)) {
      assertThatThrownBy(
              () ->
                  comm.group(
                      calls -> {
                        calls.allReduce(buffer, buffer, ReduceOp.PROD);
                        throw new ArithmeticException("the user's own");
                      }))
          .isInstanceOf(ArithmeticException.class);
    }
    Work other = submitSum(rank1, Buffer.of(new int[] {2}));
    rank0.group(outer -> outer.group(inner -> inner.allReduce(buffer, buffer, ReduceOp.SUM)));
    other.await();
    assertThat(data).containsExactly(7);
  }

  @Test
  void groupAcceptsCallsOnlyOnItsArgumentAndOnlyWhileItsFunctionRuns() {
    assertThatIllegalStateException().isThrownBy(() -> rank0.group(_ -> rank0.barrier()));
    assertThatIllegalStateException().isThrownBy(() -> rank0.submit(_ -> rank0.close()));
    AtomicReference<Collectives> leaked = new AtomicReference<>();
    rank0.group(leaked::set);
    assertThatIllegalStateException().isThrownBy(leaked.get()::barrier);
    rank0.submit(leaked::set).await();
    assertThatIllegalStateException().isThrownBy(leaked.get()::barrier);
  }

  @Test
  void concurrentCallFromASecondThreadIsRefused() {
    rank0.group(
        _ ->
            ThreadRanks.runThreads(
                1,
                _ ->
                    assertThatIllegalStateException()
                        .isThrownBy(rank0::barrier)
                        .withMessageContaining("one thread at a time")));
  }

  @Test
  void submitRefusesConfinedMemory() {
    try (Arena arena = Arena.ofConfined()) {
      Buffer confined = Buffer.of(arena.allocate(8), DataType.INT32);
      assertThatIllegalArgumentException()
          .isThrownBy(() -> submitSum(rank0, confined))
          .withMessageContaining("confined");
    }
  }

  @Test
  void blockedCallbackDoesNotDelayOtherWork() {
    CompletableFuture<Void> release = new CompletableFuture<>();
    Work first = rank0.submit(Collectives::barrier);
    CompletableFuture<Void> callback = first.toCompletableFuture().thenRun(release::join);
    first.toCompletableFuture().cancel(true);
    Work second = rank0.submit(Collectives::barrier);
    rank1.barrier();
    rank1.barrier();
    second.await();
    first.await();
    assertThat(callback).isNotDone();
    release.complete(null);
    callback.join();
  }

  @Test
  void failureIsReportedByAwaitByTheFutureAndByCheck() {
    Work work = submitSum(rank0, Buffer.of(new int[2]));
    CompletableFuture<Void> future = work.toCompletableFuture();
    rank0.check();
    Work other = submitSum(rank1, Buffer.of(new int[3]));
    assertThatThrownBy(work::await).isInstanceOf(MismatchException.class);
    assertThatThrownBy(other::await).isInstanceOf(MismatchException.class);
    assertThatThrownBy(future::join).hasCauseInstanceOf(MismatchException.class);
    assertThatThrownBy(rank0::check).isInstanceOf(MismatchException.class);
  }

  @Test
  void closeFinishesPendingWork() {
    int[] data = {1};
    Work work = submitSum(rank0, Buffer.of(data));
    Work other = submitSum(rank1, Buffer.of(new int[] {2}));
    rank0.close();
    assertThat(work.isDone()).isTrue();
    assertThat(data).containsExactly(3);
    other.await();
  }

  @Test
  void allocatedBufferClosedDuringACallIsFreedWhenTheCallEnds() {
    Buffer closedEarly = rank0.allocate(DataType.INT32, 100_000);
    MemorySegment memory = closedEarly.segment();
    memory.setAtIndex(JAVA_INT, 99_999, 7);
    Work work = submitSum(rank0, closedEarly);
    closedEarly.close();
    int[] data = new int[100_000];
    submitSum(rank1, Buffer.of(data)).await();
    work.await();
    assertThat(data[99_999]).isEqualTo(7);
    assertThat(memory.scope().isAlive()).isFalse();
  }

  @Test
  void closingTheUsersArenaDuringACallFailsTheCall() {
    Arena arena = Arena.ofShared();
    Work work = submitSum(rank0, Buffer.of(arena.allocate(400_000), DataType.INT32));
    arena.close();
    assertThatThrownBy(() -> submitSum(rank1, Buffer.of(new int[100_000])).await())
        .isInstanceOf(JcclException.class);
    assertThatThrownBy(work::await)
        .isInstanceOf(JcclException.class)
        .hasMessageContaining("closed");
  }

  @Test
  @Tag("slow")
  void millionSubmittedCallsAreCorrectUnderGarbageCollection() throws Exception {
    ProcessRanks.run(2, GroupAndSubmitTest.class, "submitMillionCalls");
  }

  @ProcessRanks.NeedsFullJit
  @SuppressWarnings("ModifiedButNotUsed") // the garbage is only there to be collected
  static void submitMillionCalls(Communicator comm) {
    @SuppressWarnings("ArrayRecordComponent")
    record PendingSum(Work work, int[] data, int expected) {}
    Queue<PendingSum> pending = new ArrayDeque<>();
    List<byte[]> garbage = new ArrayList<>();
    for (int i = 0; i < 1_000_000 || !pending.isEmpty(); i++) {
      if (i < 1_000_000) {
        int[] data = {i + comm.rank()};
        pending.add(new PendingSum(submitSum(comm, Buffer.of(data)), data, 2 * i + 1));
        garbage.add(new byte[1000]);
      }
      if (i % 5000 == 0) {
        garbage.clear();
        for (PendingSum sum; (sum = pending.poll()) != null; ) {
          sum.work.await();
          assertThat(sum.data[0]).isEqualTo(sum.expected);
        }
      }
    }
  }
}
