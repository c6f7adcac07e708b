package io.jccl;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.util.Objects.requireNonNull;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.communicator.CommunicatorImpl;
import io.jccl.memory.HostBuffer;
import io.jccl.peers.LocalPeers;
import io.jccl.testing.ProcessRanks;
import io.jccl.testing.ResourceUsage;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

/** Tests buffers from {@code allocate} among processes, where many share one memory file. */
@EnabledOnOs(OS.LINUX)
@Timeout(120)
class AllocateTest {
  private static final int COUNT = 5000;

  @Test
  void buffersShareDescriptorsAndMappingsButNeverOverlap() throws Exception {
    ProcessRanks.run(2, AllocateTest.class, "checkAllUses");
  }

  static void checkAllUses(Communicator comm) throws Exception {
    checkManyBuffers(comm);
    checkReuseOfFreedMemory(comm);
    checkFreedMemoryIsReleased(comm);
    checkUseInDerivedCommunicators(comm);
  }

  @Test
  void fileSizeLimitAppliesToEachBufferAndNotToTheirTotal() throws Exception {
    List<String> fileSizeLimit = List.of("sh", "-c", "ulimit -f 8192 && exec \"$@\"", "sh");
    try (ProcessRanks job =
        ProcessRanks.start(2, AllocateTest.class, "checkManyBuffers", _ -> fileSizeLimit)) {
      job.awaitSuccess(0);
      job.awaitSuccess(1);
    }
  }

  static void checkManyBuffers(Communicator comm) throws Exception {
    long descriptors = ResourceUsage.descriptorCount();
    long mappings = ResourceUsage.mappingCount();
    List<Buffer> buffers = new ArrayList<>();
    for (int i = 0; i < 600; i++) {
      buffers.add(comm.allocate(DataType.INT32, COUNT));
      assertZeroCopyCallsWork(comm, buffers.getLast(), i);
    }
    for (int i = 0; i < buffers.size(); i++) {
      assertThat(lastElement(buffers.get(i))).isEqualTo(2 * i + 1);
    }
    assertThat(ResourceUsage.descriptorCount() - descriptors).isLessThan(30);
    assertThat(ResourceUsage.mappingCount() - mappings).isLessThan(200);
    buffers.forEach(Buffer::close);
  }

  /**
   * Frees and allocates buffers at random. Each rank picks its own lengths, so that the offsets of
   * the buffers differ between ranks.
   */
  private static void checkReuseOfFreedMemory(Communicator comm) {
    Random random = new Random(comm.rank());
    Buffer[] live = new Buffer[16];
    int[] sums = new int[live.length];
    for (int i = 0; i < 200; i++) {
      int index = random.nextInt(live.length);
      if (live[index] != null) {
        assertThat(lastElement(live[index].slice(0, COUNT))).isEqualTo(sums[index]);
        live[index].segment().fill((byte) -1);
        live[index].close();
      }
      live[index] = comm.allocate(DataType.INT32, COUNT + random.nextInt(50_000));
      MemorySegment zeros = MemorySegment.ofArray(new int[(int) live[index].count()]);
      assertThat(live[index].segment().mismatch(zeros)).isEqualTo(-1);
      assertZeroCopyCallsWork(comm, live[index].slice(0, COUNT), i);
      sums[index] = 2 * i + 1;
    }
  }

  /** Closing a buffer must release its pages even though other buffers keep the file open. */
  private static void checkFreedMemoryIsReleased(Communicator comm) throws Exception {
    long before = ResourceUsage.residentBytes("RssShmem");
    try (Buffer large = comm.allocate(DataType.INT8, 32 << 20)) {
      large.segment().fill((byte) 1);
      comm.allReduce(large, large, ReduceOp.SUM);
      assertThat(large.segment().get(JAVA_BYTE, 0)).isEqualTo((byte) 2);
      assertThat(ResourceUsage.residentBytes("RssShmem") - before).isGreaterThan(30 << 20);
    }
    comm.barrier();
    assertThat(ResourceUsage.residentBytes("RssShmem") - before).isLessThan(4 << 20);
  }

  private static void checkUseInDerivedCommunicators(Communicator comm) {
    Buffer buffer = comm.allocate(DataType.INT32, COUNT);
    try (Communicator child = requireNonNull(comm.split(0, 0))) {
      assertZeroCopyCallsWork(child, buffer, 1);
    }
    try (Communicator shrunk = comm.shrink()) {
      comm.close();
      assertZeroCopyCallsWork(shrunk, buffer, 2);
      assertZeroCopyCallsWork(shrunk, shrunk.allocate(DataType.INT32, COUNT), 3);
    }
  }

  /**
   * Asserts that the buffer can be exposed for zero-copy reads, and runs an all-reduce and a
   * transfer on it. Leaves {@code 2 * value + 1} in its last element.
   */
  private static void assertZeroCopyCallsWork(Communicator comm, Buffer buffer, int value) {
    LocalPeers localPeers = ((CommunicatorImpl) comm).peers().localPeers();
    assertThat(localPeers.expose((HostBuffer) buffer, 0)).isNotEqualTo(LocalPeers.NO_HANDLE);
    buffer.segment().setAtIndex(JAVA_INT, COUNT - 1, value + comm.rank());
    comm.allReduce(buffer, buffer, ReduceOp.SUM);
    if (comm.rank() == 0) {
      comm.send(buffer, 1);
    } else {
      buffer.segment().fill((byte) 0);
      comm.recv(buffer, 0);
    }
    assertThat(lastElement(buffer)).isEqualTo(2 * value + 1);
  }

  private static int lastElement(Buffer buffer) {
    return buffer.segment().getAtIndex(JAVA_INT, COUNT - 1);
  }
}
