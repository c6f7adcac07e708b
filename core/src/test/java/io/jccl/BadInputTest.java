package io.jccl;

import static io.jccl.ReduceOp.SUM;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.TestClock;
import io.jccl.testing.ThreadRanks;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.function.BiConsumer;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Checks that an invalid call throws with a message that names the mistake, changes no data, and
 * leaves no peer waiting.
 */
class BadInputTest {
  /**
   * An invalid call on a communicator of two ranks, and a part of the message that it must cause.
   * The call is given a buffer of 16 ints, which it must not change.
   */
  record InvalidCall(String message, BiConsumer<Communicator, Buffer> call) {
    @Override
    public String toString() {
      return message;
    }
  }

  static Stream<InvalidCall> invalidCalls() {
    return Stream.of(
        new InvalidCall(
            "recv is 16 x INT32; expected the same length",
            (c, b) -> c.allReduce(ints(15), b, SUM)),
        new InvalidCall(
            "expected recv to be 2 times as long, 14 elements", (c, b) -> c.allGather(ints(7), b)),
        new InvalidCall(
            "expected send to be 2 times as long, 32 elements",
            (c, b) -> c.reduceScatter(ints(16), b, SUM)),
        new InvalidCall(
            "15 x INT32; expected a multiple of 2", (c, b) -> c.allToAll(ints(15), b.slice(0, 15))),
        new InvalidCall(
            "16 x FLOAT32 and recv is 16 x INT32",
            (c, b) -> c.allReduce(Buffer.of(new float[16]), b, SUM)),
        new InvalidCall(
            "overlap, with recv at byte 4",
            (c, b) -> c.allReduce(b.slice(0, 8), b.slice(1, 8), SUM)),
        new InvalidCall(
            "overlap, with send at byte", (c, b) -> c.allGather(b.slice(8L - 8L * c.rank(), 8), b)),
        new InvalidCall(
            "overlap, with recv at byte -4",
            (c, b) -> c.allReduce(readOnly(b.slice(1, 8)), b.slice(0, 8), SUM)),
        new InvalidCall("never in place", (c, b) -> c.allToAll(b, b)),
        new InvalidCall(
            "recv (16 x INT32) is read-only", (c, b) -> c.allReduce(ints(16), readOnly(b), SUM)),
        new InvalidCall("root is 2; expected a rank from 0 to 1", (c, b) -> c.broadcast(b, b, 2)),
        new InvalidCall("root is -1", (c, _) -> c.broadcastBytes(new byte[1], -1)),
        new InvalidCall("data is null", (c, _) -> c.allGatherBytes(null)),
        new InvalidCall("peer is -1", (c, b) -> c.send(b, -1)),
        new InvalidCall("send is null", (c, b) -> c.allReduce(null, b, SUM)),
        new InvalidCall("op is null", (c, b) -> c.allReduce(b, b, null)),
        new InvalidCall("calls is null", (c, _) -> c.submit(null)),
        new InvalidCall(
            "preMulSum(0.5); expected a whole scalar",
            (c, b) -> c.allReduce(b, b, ReduceOp.preMulSum(0.5))),
        new InvalidCall(
            "send has 1 buffers; expected 2", (c, b) -> c.allToAll(List.of(b), List.of(b, b))),
        new InvalidCall(
            "recv[1] overlaps recv[0]",
            (c, b) -> c.allToAll(List.of(ints(16), ints(16)), List.of(b, b))),
        new InvalidCall(
            "send[1] is 16 x INT64",
            (c, b) -> c.allToAll(List.of(ints(16), Buffer.of(new long[16])), List.of(b, ints(16)))),
        new InvalidCall(
            "sends to itself",
            (c, b) -> c.allToAll(List.of(ints(1), ints(1)), List.of(b, ints(16)))),
        new InvalidCall("Config has a device", (c, _) -> c.on(null)),
        new InvalidCall("count is -1", (c, _) -> c.allocate(DataType.INT8, -1)),
        new InvalidCall(
            "count is " + Long.MAX_VALUE, (c, _) -> c.allocate(DataType.INT64, Long.MAX_VALUE)),
        new InvalidCall("9 elements at 8 does not lie within 16 x INT32", (_, b) -> b.slice(8, 9)),
        new InvalidCall("target is 16 x INT32; expected 3 x INT32", (_, b) -> ints(3).copyTo(b)),
        new InvalidCall(
            "7 bytes; expected a multiple of 4",
            (_, _) -> Buffer.of(MemorySegment.ofArray(new byte[7]), DataType.INT32)),
        new InvalidCall("array is null", (_, _) -> Buffer.of((float[]) null)),
        new InvalidCall("not INT32", (_, _) -> Buffer.of(new short[2], DataType.INT32)));
  }

  @ParameterizedTest
  @MethodSource("invalidCalls")
  void invalidCallOnAllRanksLeavesDataUnchangedAndCommunicatorUsable(InvalidCall invalid) {
    ThreadRanks.run(
        2,
        comm -> {
          int[] data = IntStream.range(0, 16).toArray();
          Buffer buffer = Buffer.of(data);
          assertThatIllegalArgumentException()
              .isThrownBy(() -> invalid.call.accept(comm, buffer))
              .withMessageContaining(invalid.message);
          assertThat(data).isEqualTo(IntStream.range(0, 16).toArray());
          comm.allReduce(buffer, buffer, SUM);
          assertThat(data[15]).isEqualTo(30);
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"aa", "ab"})
  void peerOfARefusedCallFailsWithTheReason(String layout) {
    CountDownLatch peerFailed = new CountDownLatch(1);
    LoopbackMachines.run(
        layout,
        comm -> {
          if (comm.rank() == 0) {
            assertThatIllegalArgumentException()
                .isThrownBy(() -> comm.broadcast(ints(1), ints(1), 7));
            peerFailed.await();
            return;
          }
          try {
            assertThatExceptionOfType(RankFailedException.class)
                .isThrownBy(() -> comm.broadcast(ints(1), ints(1), 0))
                .withMessageContainingAll("rank 0 ", "did not make its call", "root is 7");
          } finally {
            peerFailed.countDown();
          }
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"aa", "ab"})
  void refusedTransferOfOneRankFailsAPeerInACollective(String layout) {
    LoopbackMachines.run(
        layout,
        comm -> {
          if (comm.rank() == 0) {
            TestClock.advanceMillis(1200);
            assertThatIllegalArgumentException().isThrownBy(() -> comm.send(ints(1), 9));
            Thread.sleep(100);
          }
          assertThatExceptionOfType(JcclException.class)
              .isThrownBy(comm::barrier)
              .withMessageMatching(".*(out of step|peer is 9).*");
        });
  }

  @Test
  void callThatAllRanksRefuseCausesNoFailureEvenIfARankIsLate() {
    ThreadRanks.run(
        2,
        comm -> {
          assertThatIllegalArgumentException().isThrownBy(() -> comm.send(ints(1), 9));
          TestClock.advanceMillis(comm.rank() * 1200L);
          comm.barrier();
          TestClock.advanceMillis(comm.rank() * 1200L);
          comm.barrier();
        });
  }

  @Test
  void closedBuffersAndCommunicatorsAreRefused() {
    Communicator comm = Communicator.initAll(1).getFirst();
    Buffer freed = comm.allocate(DataType.INT32, 4);
    Buffer slice = freed.slice(0, 4);
    Buffer array = ints(4);
    Arena arena = Arena.ofConfined();
    Buffer scoped = Buffer.of(arena.allocate(16), DataType.INT32);
    Buffer freedByClose = comm.allocate(DataType.INT32, 4);
    freed.close();
    array.close();
    arena.close();
    for (Buffer closed : List.of(freed, slice, array, scoped)) {
      assertThatIllegalStateException()
          .isThrownBy(() -> comm.allReduce(closed, ints(4), SUM))
          .withMessageContainingAll("send (4 x INT32)", "closed");
    }
    comm.close();
    comm.close();
    assertThatIllegalStateException().isThrownBy(freedByClose::segment);
    assertThatIllegalStateException().isThrownBy(comm::barrier).withMessageContaining("closed");
    assertThatIllegalStateException().isThrownBy(() -> comm.allocate(DataType.INT8, 1));
    assertThatIllegalStateException().isThrownBy(ints(1)::address);
  }

  @Test
  void memoryConfinedToAnotherThreadIsRefused() {
    try (Arena arena = Arena.ofConfined()) {
      Buffer confined = Buffer.of(arena.allocate(4), DataType.INT32);
      ThreadRanks.run(
          1,
          comm ->
              assertThatIllegalArgumentException()
                  .isThrownBy(() -> comm.allReduce(confined, ints(1), SUM))
                  .withMessageContaining("confined to another thread"));
    }
  }

  @Test
  void oversizedAllocationThrowsAndLeavesTheCommunicatorUsable() {
    try (Communicator comm = Communicator.initAll(1).getFirst()) {
      assertThatExceptionOfType(JcclException.class)
          .isThrownBy(() -> comm.allocate(DataType.INT8, 1L << 47))
          .withMessageContaining((1L << 47) + " bytes");
      comm.barrier();
    }
  }

  @Test
  void invalidSettingIsNamedInTheException() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Config.builder().set("JCCL_TIMEOUT", "5m"))
        .withMessageContainingAll("JCCL_TIMEOUT=5m", "seconds");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Config.builder().timeout(Duration.ofSeconds(-1)))
        .withMessageContainingAll("JCCL_TIMEOUT=-1", "positive");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Config.builder().set("NCCL_DEBUG", "loud"))
        .withMessageContainingAll("NCCL_DEBUG=loud", "INFO");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Config.builder().set("JCCL_TIMOUT", "5"))
        .withMessageContainingAll("JCCL_TIMOUT", "JCCL_TIMEOUT");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Config.builder().set("JCCL_SECRT", "abc123"))
        .withMessageNotContaining("abc123");
  }

  private static Buffer ints(int count) {
    return Buffer.of(new int[count]);
  }

  private static Buffer readOnly(Buffer buffer) {
    return Buffer.of(buffer.segment().asReadOnly(), buffer.type());
  }
}
