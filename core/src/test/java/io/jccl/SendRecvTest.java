package io.jccl;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.MemoryKind;
import io.jccl.testing.ProcessRanks;
import io.jccl.testing.ThreadRanks;
import java.lang.foreign.Arena;
import java.util.Collections;
import java.util.List;
import java.util.SplittableRandom;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests {@code send} and {@code recv} on host memory. */
class SendRecvTest {
  @ParameterizedTest
  @ValueSource(ints = {1, 2, 5})
  void transfersAreCorrectAmongThreads(int size) {
    ThreadRanks.run(size, SendRecvTest::checkAllTransfers);
  }

  @Test
  void transfersAreCorrectAmongProcesses() throws Exception {
    ProcessRanks.run(3, SendRecvTest.class, "checkAllTransfers");
  }

  @ParameterizedTest
  @ValueSource(strings = {"ab", "abab"})
  void transfersAreCorrectAcrossMachines(String layout) {
    LoopbackMachines.run(layout, SendRecvTest::checkAllTransfers);
  }

  static void checkAllTransfers(Communicator comm) {
    checkRingWithEveryLengthAndMemoryKind(comm);
    checkTransfersArriveInOrder(comm);
    checkPendingReceiveDoesNotBlockCollectives(comm);
  }

  private static void checkRingWithEveryLengthAndMemoryKind(Communicator comm) {
    int next = (comm.rank() + 1) % comm.size();
    int previous = (comm.rank() + comm.size() - 1) % comm.size();
    for (int bytes : new int[] {0, 1, 16_384, 65_456, 65_457, 1_300_001}) {
      for (MemoryKind memory : MemoryKind.values()) {
        try (Arena arena = Arena.ofConfined();
            Buffer out = memory.create(comm, arena, DataType.INT8, bytes);
            Buffer in = memory.create(comm, arena, DataType.INT8, bytes)) {
          Buffer.of(randomBytes(comm.rank(), bytes)).copyTo(out);
          comm.group(
              calls -> {
                calls.send(out, next);
                calls.recv(in, previous);
              });
          assertThat(in.segment().toArray(JAVA_BYTE)).isEqualTo(randomBytes(previous, bytes));
        }
      }
    }
  }

  private static void checkTransfersArriveInOrder(Communicator comm) {
    for (int i = 0; i < 100 && comm.size() > 1 && comm.rank() < 2; i++) {
      byte[] expected = randomBytes(i, i % 3 * 20_000 + 1);
      if (comm.rank() == 0) {
        comm.send(Buffer.of(expected), 1);
      } else {
        byte[] received = new byte[expected.length];
        comm.recv(Buffer.of(received), 0);
        assertThat(received).isEqualTo(expected);
      }
    }
  }

  private static void checkPendingReceiveDoesNotBlockCollectives(Communicator comm) {
    int oppositeRank = comm.size() - 1 - comm.rank();
    int[] received = new int[1];
    Work receive = comm.submit(calls -> calls.recv(Buffer.of(received), oppositeRank));
    List<Buffer> emptyBuffers = Collections.nCopies(comm.size(), Buffer.of(new int[0]));
    comm.allToAll(emptyBuffers, emptyBuffers);
    assertThat(receive.isDone()).isFalse();
    comm.barrier();
    comm.send(Buffer.of(new int[] {10 + comm.rank()}), oppositeRank);
    receive.await();
    assertThat(received).containsExactly(10 + oppositeRank);
  }

  @ParameterizedTest
  @ValueSource(strings = {"NCCL_SHM_DISABLE=0", "NCCL_SHM_DISABLE=1"})
  void sentDataCanBeReceivedAfterTheSenderHasClosed(String setting) throws Exception {
    try (ProcessRanks job =
        ProcessRanks.start(
            2, SendRecvTest.class, "receiveAfterSenderCloses", _ -> List.of("env", setting))) {
      job.awaitSuccess(0);
      job.process(1).getOutputStream().close();
      job.awaitSuccess(1);
    }
  }

  static void receiveAfterSenderCloses(Communicator comm) throws Exception {
    int[] data = {comm.rank() == 0 ? 42 : 0};
    if (comm.rank() == 0) {
      comm.send(Buffer.of(data), 1);
    } else {
      assertThat(System.in.read()).isEqualTo(-1);
      comm.recv(Buffer.of(data), 0);
      assertThat(data).containsExactly(42);
    }
  }

  @Test
  void unmatchedBlockingTransferToSelfIsRefused() {
    try (Communicator comm = Communicator.initAll(1).getFirst()) {
      Buffer data = Buffer.of(new int[1]);
      assertThatIllegalArgumentException()
          .isThrownBy(() -> comm.recv(data, 0))
          .withMessageContaining("matching send");
      assertThatIllegalArgumentException()
          .isThrownBy(() -> comm.send(data, 0))
          .withMessageContaining("matching recv");
    }
  }

  private static byte[] randomBytes(int seed, int bytes) {
    byte[] data = new byte[bytes];
    new SplittableRandom(seed).nextBytes(data);
    return data;
  }
}
