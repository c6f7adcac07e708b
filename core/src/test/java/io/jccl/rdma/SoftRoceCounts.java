package io.jccl.rdma;

import static io.jccl.rdma.RdmaStreamTest.pinned;
import static io.jccl.rdma.RdmaStreamTest.systemCalls;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.memory.HostBuffer;

/**
 * Checks the kernel's count of work requests. Where a real adapter has a doorbell in memory,
 * soft-RoCE needs one {@code write} for each request.
 */
public final class SoftRoceCounts {
  private static final int MESSAGES = 64;

  private SoftRoceCounts() {}

  public static void kernelCountsOneRequestPerChunk() throws Exception {
    assertThat(callsFor(8)).as("one each, and two credits").isEqualTo(MESSAGES + 2);
    assertThat(callsFor(1 << 20)).as("a header, 8 grants and 8 chunks").isEqualTo(MESSAGES * 17);
  }

  private static long callsFor(int bytes) throws Exception {
    try (ConnectedPair pair = new ConnectedPair("NCCL_NET=IB");
        HostBuffer from = pinned(bytes, 1);
        HostBuffer into = pinned(bytes, 2)) {
      pair.transfer(from, into);
      long before = systemCalls("syscw");
      for (int i = 0; i < MESSAGES; i++) {
        pair.transfer(from, into);
      }
      long calls = systemCalls("syscw") - before;
      assertThat(into.memory().mismatch(from.memory())).isEqualTo(-1);
      return calls;
    }
  }
}
