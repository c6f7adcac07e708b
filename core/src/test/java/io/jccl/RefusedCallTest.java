package io.jccl;

import static io.jccl.ReduceOp.SUM;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ThreadRanks;
import java.lang.foreign.Arena;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.CyclicBarrier;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Checks that when a rank catches the exception of a refused call and continues, its later calls
 * are never paired with the wrong calls of its peers.
 */
class RefusedCallTest {
  private static final List<String> LAYOUTS = List.of("aa", "ab");

  /** A call that throws before it starts, and a description of what is wrong with it. */
  record RefusedCall(String name, Consumer<Communicator> call) {
    @Override
    public String toString() {
      return name;
    }
  }

  static Stream<RefusedCall> refusedCalls() {
    Buffer closed = oneInt(0);
    closed.close();
    Consumer<Collectives> throwing =
        _ -> {
          throw new ArithmeticException("the user's own");
        };
    return Stream.of(
        new RefusedCall("a short output", c -> c.allReduce(oneInt(0), Buffer.of(new int[0]), SUM)),
        new RefusedCall("a closed buffer", c -> c.allReduce(closed, closed, SUM)),
        new RefusedCall("a root out of range", c -> c.broadcast(oneInt(0), oneInt(0), 7)),
        new RefusedCall("lists of the wrong length", c -> c.allToAll(List.of(), List.of())),
        new RefusedCall("a function that throws", c -> c.group(throwing)),
        new RefusedCall("a submitted function that throws", c -> c.submit(throwing)),
        new RefusedCall("a call inside a group", c -> c.group(_ -> c.barrier())),
        new RefusedCall("a null stream", c -> c.on(null)),
        new RefusedCall("a time-out of zero", c -> c.withTimeout(Duration.ZERO)),
        new RefusedCall("a null byte array", c -> c.allGatherBytes(null)),
        new RefusedCall("a grow to a smaller size", c -> c.grow(1, null)),
        new RefusedCall(
            "a confined arena",
            c -> {
              try (Arena arena = Arena.ofConfined()) {
                Buffer data = Buffer.of(arena.allocate(4), DataType.INT32);
                c.submit(calls -> calls.allReduce(data, data, SUM));
              }
            }));
  }

  static Stream<RefusedCall> refusedCallsOfRankOne() {
    return Stream.concat(
        refusedCalls(),
        Stream.of(
            new RefusedCall("a send to a third rank", c -> c.send(null, 2)),
            new RefusedCall("a send to itself", c -> c.send(null, 1)),
            new RefusedCall("a send to a rank out of range", c -> c.send(oneInt(0), 9))));
  }

  @ParameterizedTest
  @MethodSource("refusedCalls")
  void refusalOnOneRankFailsTheNextCollectiveOnBoth(RefusedCall refused) {
    for (String layout : LAYOUTS) {
      LoopbackMachines.run(
          layout,
          comm -> {
            sum(comm, 1);
            if (comm.rank() == 1) {
              assertThatThrownBy(() -> refused.call.accept(comm))
                  .isNotInstanceOf(JcclException.class);
            }
            assertOutOfStep(() -> sum(comm, 2 + comm.rank()));
          });
    }
  }

  @ParameterizedTest
  @MethodSource("refusedCalls")
  void sameRefusalOnAllRanksKeepsThemInStep(RefusedCall refused) {
    for (String layout : LAYOUTS) {
      LoopbackMachines.run(
          layout,
          comm -> {
            for (int step = 0; step < 20; step++) {
              assertThatThrownBy(() -> refused.call.accept(comm))
                  .isNotInstanceOf(JcclException.class);
              assertThat(sum(comm, step)).isEqualTo(2 * step);
              assertThat(exchange(comm, step)).isEqualTo(step);
            }
          });
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {16, 256})
  void refusalCountDoesNotWrapAroundToZero(int refusalCount) {
    CyclicBarrier allRefused = new CyclicBarrier(2);
    ThreadRanks.run(
        2,
        comm -> {
          for (int i = 0; i < refusalCount * comm.rank(); i++) {
            assertThatIllegalArgumentException().isThrownBy(() -> comm.group(null));
          }
          allRefused.await(); // The sum fails both ranks, which would hide later refusals.
          assertOutOfStep(() -> sum(comm, 1));
        });
  }

  @Test
  void refusalsOfDifferentKindsDoNotCancelOut() {
    List<Consumer<Communicator>> kinds =
        List.of(c -> c.allGather(null, null), c -> c.send(null, 1 - c.rank()), c -> c.group(null));
    List<String> histories =
        List.of("0", "1", "2", "00", "01", "02", "11", "12", "22", "000", "012", "111", "222");
    CyclicBarrier allRefused = new CyclicBarrier(2);
    for (String first : histories) {
      for (String second : histories.subList(0, histories.indexOf(first))) {
        ThreadRanks.run(
            2,
            comm -> {
              for (char kind : (comm.rank() == 0 ? first : second).toCharArray()) {
                assertThatIllegalArgumentException()
                    .isThrownBy(() -> kinds.get(kind - '0').accept(comm));
              }
              allRefused.await();
              assertOutOfStep(() -> sum(comm, 1));
            });
      }
    }
  }

  @Test
  void refusalCaughtInsideAGroupStillUsesItsSequenceNumber() {
    ThreadRanks.run(
        2,
        comm ->
            assertOutOfStep(
                () ->
                    comm.group(
                        calls -> {
                          for (int step = 0; step < 2; step++) {
                            Buffer data = step == comm.rank() ? null : oneInt(step);
                            var _ = catchThrowable(() -> calls.allReduce(data, data, SUM));
                          }
                        })));
  }

  @ParameterizedTest
  @CsvSource({"aa,0,1", "ab,0,1", "aa,1,0", "ab,1,0", "aa,0,9", "ab,1,9"})
  void transferRefusedAtOneEndNeverDeliversTheWrongMessage(
      String layout, int refusingRank, int peer) {
    LoopbackMachines.run(
        layout,
        comm ->
            assertOutOfStep(
                () -> {
                  for (int step = 0; step < 4; step++) {
                    int[] data = {comm.rank() == 0 ? step : -1};
                    if (comm.rank() == refusingRank && step == 1) {
                      assertThatIllegalArgumentException()
                          .isThrownBy(
                              refusingRank == 0
                                  ? () -> comm.send(null, peer)
                                  : () -> comm.recv(null, peer));
                    } else if (comm.rank() == 0) {
                      comm.send(Buffer.of(data), 1);
                    } else {
                      comm.recv(Buffer.of(data), 0);
                      assertThat(data).containsExactly(step);
                    }
                  }
                  comm.barrier();
                }));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void sendRefusedOnBothRanksFailsTheNextExchange(boolean isPeerInvalid) {
    ThreadRanks.run(
        2,
        comm -> {
          int peer = isPeerInvalid ? 9 : 1 - comm.rank();
          assertThatIllegalArgumentException().isThrownBy(() -> comm.send(null, peer));
          assertOutOfStep(() -> exchange(comm, 1));
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"aa", "ab"})
  void receiverFailsWithTheReasonWhenTheSendHadAnInvalidPeer(String layout) {
    CountDownLatch receiverFailed = new CountDownLatch(1);
    LoopbackMachines.run(
        layout,
        comm -> {
          if (comm.rank() == 0) {
            assertThatIllegalArgumentException().isThrownBy(() -> comm.send(oneInt(1), 9));
            receiverFailed.await();
          } else {
            Throwable thrown = catchThrowable(() -> comm.recv(oneInt(1), 0));
            receiverFailed.countDown();
            assertThat(thrown).hasMessageContainingAll("did not make its call", "peer is 9");
          }
        });
  }

  @Test
  void transferRefusedAtBothEndsKeepsTwoRanksInStep() {
    ThreadRanks.run(
        2,
        comm -> {
          assertThatIllegalArgumentException()
              .isThrownBy(comm.rank() == 0 ? () -> comm.send(null, 1) : () -> comm.recv(null, 0));
          assertThat(exchange(comm, 5)).isEqualTo(5);
          assertThat(sum(comm, 1)).isEqualTo(2);
        });
  }

  @ParameterizedTest
  @MethodSource("refusedCallsOfRankOne")
  void receiveAfterARefusalNeverGetsTheMessageOfASkippedReceive(RefusedCall refused) {
    for (String layout : List.of("aaa", "abc")) {
      CountDownLatch rankOneDone = new CountDownLatch(1);
      LoopbackMachines.run(
          layout,
          comm -> {
            if (comm.rank() == 0) {
              comm.send(oneInt(1), 1);
            }
            if (comm.rank() != 1) {
              rankOneDone.await();
              return;
            }
            try {
              assertThatThrownBy(() -> refused.call.accept(comm))
                  .isNotInstanceOf(JcclException.class);
              // The exception skipped this step's receive, so this is the next step's.
              assertOutOfStep(() -> comm.recv(oneInt(0), 0));
            } finally {
              rankOneDone.countDown();
            }
          });
    }
  }

  @Test
  void transferRefusedByTwoOfThreeRanksFailsTheNextCollective() {
    LoopbackMachines.run(
        "aab",
        comm -> {
          if (comm.rank() < 2) {
            assertThatIllegalArgumentException()
                .isThrownBy(comm.rank() == 0 ? () -> comm.send(null, 1) : () -> comm.recv(null, 0));
          }
          assertOutOfStep(() -> sum(comm, 1));
        });
  }

  private static void assertOutOfStep(Runnable calls) {
    assertThatThrownBy(calls::run)
        .isInstanceOfAny(MismatchException.class, RankFailedException.class)
        .hasMessageFindingMatch("out of step|did not make its call");
  }

  private static int sum(Communicator comm, int value) {
    int[] data = {value};
    comm.allReduce(Buffer.of(data), Buffer.of(data), SUM);
    return data[0];
  }

  private static int exchange(Communicator comm, int value) {
    int[] received = {-1};
    comm.group(
        calls -> {
          calls.send(oneInt(value), 1 - comm.rank());
          calls.recv(Buffer.of(received), 1 - comm.rank());
        });
    return received[0];
  }

  private static Buffer oneInt(int value) {
    return Buffer.of(new int[] {value});
  }
}
