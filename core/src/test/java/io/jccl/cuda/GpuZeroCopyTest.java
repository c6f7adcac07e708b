package io.jccl.cuda;

import static io.jccl.ReduceOp.SUM;
import static io.jccl.cuda.GpuProcesses.device;
import static io.jccl.cuda.GpuProcesses.join;
import static io.jccl.cuda.GpuRanks.distinctInts;
import static io.jccl.cuda.Protocol.STAGED;
import static io.jccl.cuda.Protocol.ZERO_COPY;
import static io.jccl.cuda.RawCuda.cuda;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.CudaStream;
import io.jccl.Work;
import io.jccl.cuda.driver.CudaDriver;
import io.jccl.testing.TestClock;
import io.jccl.wait.Polling;
import java.time.Duration;
import java.util.List;
import java.util.function.BooleanSupplier;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;

/**
 * Tests how two processes expose the memory that they have allocated themselves, and let go of it.
 */
@ExtendWith(NeedsGpu.class)
@Timeout(120)
class GpuZeroCopyTest {
  private static final String SETTINGS =
      GpuRanks.AS_SEPARATE_GPUS
          + " EMULATOR_DEVICES=2 EMULATOR_MEMORY_MB=1024 NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=P2P";
  private static final String EXPOSED = "peers use the \\d+ bytes at \\w+ in place";

  /** An allocation whose return to the GPU stands out from all other changes of free memory. */
  private static final long BYTES = 64 << 20;

  /** Far longer than the background threads need to expose an allocation. */
  private static final long SETTLING_MILLIS = 300;

  private static int sums;

  private static List<String> run(String settings, String method) throws Exception {
    return GpuProcesses.run(2, SETTINGS + settings, GpuZeroCopyTest.class, method);
  }

  @Test
  void itStartsByItselfOnceAllRanksAreExposed() throws Exception {
    run("", "exposeOneRankAfterTheOther").forEach(log -> assertThat(log).containsPattern(EXPOSED));
  }

  static void exposeOneRankAfterTheOther() throws InterruptedException {
    try (Communicator comm = join("");
        UserMemory memory = UserMemory.malloc(device(), BYTES);
        UserMemory pooled = UserMemory.fromPool(device(), BYTES)) {
      UserMemory onlyOnRankZero = comm.rank() == 0 ? memory : pooled;
      // The input and the output each count with a megabyte more than their length.
      int calls = Math.ceilDiv(256 << 20, 2 * (bulkBytes(comm) + (1 << 20)));
      for (int call = 1; call < calls; call++) {
        assertThat(sum(comm, onlyOnRankZero)).isEqualTo(STAGED);
      }
      Thread.sleep(SETTLING_MILLIS);
      assertThat(isExposed(comm, memory)).as("exposed one call early").isFalse();
      assertThat(sum(comm, onlyOnRankZero)).isEqualTo(STAGED);
      await("exposed", () -> isExposed(comm, memory) == (comm.rank() == 0));
      comm.barrier();
      assertThat(sum(comm, onlyOnRankZero)).isEqualTo(STAGED);
      exchange(comm, onlyOnRankZero);
      assertThat(sum(comm, memory)).as("the first use on rank 1").isEqualTo(STAGED);
      expose(comm, memory);
      exchange(comm, memory);
    }
  }

  @Test
  @Tag("slow")
  void memoryThatIsLittleUsedIsNotExposed() throws Exception {
    run("", "useLittle").forEach(log -> assertThat(log).doesNotContainPattern(EXPOSED));
  }

  static void useLittle() throws InterruptedException {
    try (Communicator comm = join("");
        UserMemory thrice = UserMemory.malloc(device(), BYTES);
        UserMemory once = UserMemory.malloc(device(), BYTES)) {
      countLongCalls(comm, thrice, 3);
      new RankInternals(comm).countStagedCall(once.address, 16 * BYTES);
      Thread.sleep(SETTLING_MILLIS);
    }
  }

  @Test
  void aGraphIsZeroCopyAtOnceAndKeepsNoFreedMemory() throws Exception {
    run("", "captureAndFree");
  }

  static void captureAndFree() {
    try (Communicator comm = join("");
        CudaStream stream = device().newStream()) {
      UserMemory memory = UserMemory.malloc(device(), BYTES);
      Buffer data = memory.filled(bulkBytes(comm), 1);
      comm.barrier();
      try (RawGraph graph =
          RawGraph.capture(stream, () -> comm.on(stream).allReduce(data, data, SUM))) {
        comm.barrier();
        Runnable replay =
            () -> {
              graph.launch(stream);
              stream.synchronize();
            };
        assertThat(Protocol.ofAllReduce(comm, replay)).isEqualTo(ZERO_COPY);
        assertThat(distinctInts(data)).containsExactly(2);
        freeInTurn(comm, memory);
      }
    }
  }

  @Test
  void freedMemoryIsGivenBackAndItsAddressIsNeverMisread() throws Exception {
    run("", "freeAndAllocateAgain");
  }

  static void freeAndAllocateAgain() {
    try (Communicator comm = join("")) {
      UserMemory memory = UserMemory.malloc(device(), BYTES);
      for (int round = 0; round < 4; round++) {
        expose(comm, memory);
        if (comm.rank() == round % 2) {
          long address = memory.address;
          memory.close();
          memory = UserMemory.malloc(device(), BYTES);
          assertThat(memory.address == address || !NeedsGpu.isEmulated()).as("reused").isTrue();
        }
        assertThat(sum(comm, memory)).isEqualTo(STAGED);
        exchange(comm, memory);
      }
      expose(comm, memory);
      freeInTurn(comm, memory);
    }
  }

  @Test
  @Tag("slow")
  void aRankThatClosesLetsGoOfItsOwnMemoryAndItsPeers() throws Exception {
    run("", "closeOneRank");
  }

  static void closeOneRank() {
    try (Communicator world = join("");
        Communicator comm = world.split(0, 0)) {
      UserMemory memory = UserMemory.malloc(device(), BYTES);
      expose(comm, memory);
      world.barrier();
      if (world.rank() == 0) {
        comm.close();
      }
      freeInTurn(world, memory);
    }
  }

  @Test
  @Tag("slow")
  void theUserCanTurnItOff() throws Exception {
    run(" NCCL_LEGACY_CUDA_REGISTER=0", "sumWithoutExposing")
        .forEach(log -> assertThat(log).doesNotContainPattern(EXPOSED));
  }

  static void sumWithoutExposing() throws InterruptedException {
    try (Communicator comm = join("");
        UserMemory memory = ZERO_COPY.allocate(comm, BYTES)) {
      checkStaysStaged(comm, memory);
    }
  }

  @Test
  @Tag("slow")
  void memoryThatIsIdleOrTooLargeIsNotKeptExposed() throws Exception {
    run("", "idleAndThenAllocateTooMuch");
  }

  static void idleAndThenAllocateTooMuch() throws InterruptedException {
    try (Communicator comm = join("");
        UserMemory memory = UserMemory.malloc(device(), BYTES)) {
      expose(comm, memory);
      Thread.sleep(SETTLING_MILLIS);
      TestClock.jump(Duration.ofSeconds(30));
      Thread.sleep(SETTLING_MILLIS);
      assertThat(isExposed(comm, memory)).as("exposed after 30 s").isTrue();
      TestClock.jump(Duration.ofSeconds(31));
      await("withdrawn", () -> !isExposed(comm, memory));
      assertThat(sum(comm, memory)).isEqualTo(STAGED);
      Thread.sleep(SETTLING_MILLIS); // The peer unmaps it between calls.

      TestClock.jump(Duration.ofSeconds(6)); // A withdrawn allocation is not offered again at once.
      expose(comm, memory);
      if (comm.rank() == 0) {
        try (UserMemory large = UserMemory.malloc(device(), freeBytes() / 4)) {
          checkStaysStaged(comm, large);
          Runnable deregister = new RankInternals(comm).gpu().register(large.address, 1);
          assertThat(sum(comm, large)).as("once it is registered").isEqualTo(ZERO_COPY);
          deregister.run();
        }
      } else {
        checkStaysStaged(comm, memory);
        assertThat(sum(comm, memory)).isEqualTo(ZERO_COPY);
      }
    }
  }

  @Test
  @Tag("slow")
  void registeringKeepsMemoryThatIsAboutToBeWithdrawn() throws Exception {
    assumeTrue(NeedsGpu.isEmulated(), "it fills most of the GPU's memory");
    run("", "registerWhileAReceiveDelaysTheWithdrawal");
  }

  static void registerWhileAReceiveDelaysTheWithdrawal() throws InterruptedException {
    try (Communicator comm = join("");
        UserMemory memory = UserMemory.malloc(device(), BYTES)) {
      expose(comm, memory);
      Buffer word = memory.filled(4, 0);
      if (comm.rank() == 1) {
        comm.recv(Buffer.of(new int[1]), 0);
        comm.send(word, 0);
        assertThat(sum(comm, memory)).isEqualTo(ZERO_COPY);
        return;
      }
      Work receive = comm.submit(calls -> calls.recv(word, 1));
      try (var _ = UserMemory.malloc(device(), freeBytes() - 4 * BYTES)) {
        Thread.sleep(SETTLING_MILLIS);
        Runnable deregister = new RankInternals(comm).gpu().register(memory.address, 1);
        comm.send(Buffer.of(new int[1]), 1);
        receive.await();
        Thread.sleep(SETTLING_MILLIS);
        assertThat(sum(comm, memory)).isEqualTo(ZERO_COPY);
        deregister.run();
      }
    }
  }

  private static void checkStaysStaged(Communicator comm, UserMemory memory)
      throws InterruptedException {
    countLongCalls(comm, memory, 4);
    Thread.sleep(SETTLING_MILLIS);
    assertThat(sum(comm, memory)).isEqualTo(STAGED);
  }

  /** Four of these calls have an allocation offered to the peer. */
  private static void countLongCalls(Communicator comm, UserMemory memory, int calls) {
    for (int call = 0; call < calls; call++) {
      new RankInternals(comm).countStagedCall(memory.address, BYTES);
    }
  }

  private static void expose(Communicator comm, UserMemory memory) {
    countLongCalls(comm, memory, 4);
    await("exposed", () -> isExposed(comm, memory));
    comm.barrier(); // A kernel that waits for the peer might keep the driver from mapping memory.
    // The table has the entry a moment before calls get its handle.
    assertThat(IntStream.range(0, 5).anyMatch(_ -> sum(comm, memory) == ZERO_COPY))
        .as("zero-copy")
        .isTrue();
  }

  /** The ranks take turns, because they see the same free memory if they share a GPU. */
  private static void freeInTurn(Communicator comm, UserMemory memory) {
    for (int rank = 0; rank < comm.size(); rank++) {
      comm.barrier();
      if (rank == comm.rank()) {
        long expected = freeBytes() + BYTES * 3 / 4;
        memory.close();
        await("given back", () -> freeBytes() >= expected);
      }
    }
    comm.barrier();
  }

  /** Checks a sum of values that no earlier call has had, and returns its protocol. */
  private static Protocol sum(Communicator comm, UserMemory memory) {
    int value = 10 * ++sums;
    memory.rewind();
    Buffer data = memory.filled(bulkBytes(comm), value + comm.rank());
    Protocol protocol = Protocol.ofAllReduce(comm, () -> comm.allReduce(data, data, SUM));
    assertThat(distinctInts(data)).containsExactly(2 * value + 1);
    return protocol;
  }

  private static void exchange(Communicator comm, UserMemory memory) {
    int peer = 1 - comm.rank();
    memory.rewind();
    Buffer out = memory.filled(bulkBytes(comm), -sums - comm.rank());
    Buffer in = memory.filled(bulkBytes(comm), 0);
    GpuRanks.exchange(comm, out, in, peer);
    assertThat(distinctInts(in)).containsExactly(-sums - peer);
  }

  private static int bulkBytes(Communicator comm) {
    return 2 * new RankInternals(comm).twoRoundBytes();
  }

  private static boolean isExposed(Communicator comm, UserMemory memory) {
    return new RankInternals(comm).isExposed(memory.address);
  }

  private static long freeBytes() {
    RawCuda.makeContextCurrent(device().ordinal());
    return CudaDriver.output(
        free -> CudaDriver.output(total -> cuda("cuMemGetInfo_v2", free, total)));
  }

  private static void await(String state, BooleanSupplier holds) {
    assertThat(Polling.until(holds, Duration.ofSeconds(10).toNanos())).as(state).isTrue();
  }
}
