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
  void amongThreads(int size) {
    ThreadRanks.run(size, SendRecvTest::everything);
  }

  @Test
  void amongProcesses() throws Exception {
    ProcessRanks.run(3, SendRecvTest.class, "checkAllTransfers");
  }

  @ParameterizedTest
  @ValueSource(strings = {"ab", "abab"})
  void amongMachines(String layout) {
    LoopbackMachines.run(layout, SendRecvTest::everything);
  }

  static void everything(Communicator comm) {
    ringOfEveryLengthAndMemory(comm);
    transfersKeepTheirOrder(comm);
    pendingReceiveDelaysNothing(comm);
  }

  private static void ringOfEveryLengthAndMemory(Communicator comm) {
    int next = (comm.rank() + 1) % comm.size();
    int previous = (comm.rank() + comm.size() - 1) % comm.size();
    for (int bytes : new int[] {0, 1, 16_384, 65_456, 65_457, 1_300_001}) {
      for (MemoryKind memory : MemoryKind.values()) {
        try (Arena arena = Arena.ofConfined();
            Buffer out = memory.make(comm, arena, DataType.INT8, bytes);
            Buffer in = memory.make(comm, arena, DataType.INT8, bytes)) {
          Buffer.of(bits(comm.rank(), bytes)).copyTo(out);
          comm.group(
              calls -> {
                calls.send(out, next);
                calls.recv(in, previous);
              });
          assertThat(in.segment().toArray(JAVA_BYTE)).isEqualTo(bits(previous, bytes));
        }
      }
    }
  }

  private static void transfersKeepTheirOrder(Communicator comm) {
    for (int i = 0; i < 100 && comm.size() > 1 && comm.rank() < 2; i++) {
      byte[] expected = bits(i, i % 3 * 20_000 + 1);
      if (comm.rank() == 0) {
        comm.send(Buffer.of(expected), 1);
      } else {
        byte[] got = new byte[expected.length];
        comm.recv(Buffer.of(got), 0);
        assertThat(got).isEqualTo(expected);
      }
    }
  }

  private static void pendingReceiveDelaysNothing(Communicator comm) {
    int mirror = comm.size() - 1 - comm.rank();
    int[] got = new int[1];
    Work receive = comm.submit(calls -> calls.recv(Buffer.of(got), mirror));
    List<Buffer> none = Collections.nCopies(comm.size(), Buffer.of(new int[0]));
    comm.allToAll(none, none);
    assertThat(receive.isDone()).isFalse();
    comm.barrier();
    comm.send(Buffer.of(new int[] {10 + comm.rank()}), mirror);
    receive.await();
    assertThat(got).containsExactly(10 + mirror);
  }

  @ParameterizedTest
  @ValueSource(strings = {"NCCL_SHM_DISABLE=0", "NCCL_SHM_DISABLE=1"})
  void whatWasSentArrivesAfterTheSenderHasClosed(String setting) throws Exception {
    try (ProcessRanks job =
        ProcessRanks.start(
            2, SendRecvTest.class, "receiveAfterSenderCloses", _ -> List.of("env", setting))) {
      job.succeeds(0);
      job.process(1).getOutputStream().close();
      job.succeeds(1);
    }
  }

  static void sendAndLeave(Communicator comm) throws Exception {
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
  void rankThatWouldWaitForItselfIsRefused() {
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

  private static byte[] bits(int seed, int bytes) {
    byte[] bits = new byte[bytes];
    new SplittableRandom(seed).nextBytes(bits);
    return bits;
  }
}
