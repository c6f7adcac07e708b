package io.jccl.rdma;

import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.SplittableRandom;

/** The test pattern that is sent along a path before the path is used. */
final class ProbePattern {
  /** The size of the largest packet, which a switch with a lower MTU would drop. */
  static final int BYTES = 4096;

  /** Long enough for one retransmission at the usual {@code NCCL_IB_TIMEOUT}. */
  static final Duration TIMEOUT = Duration.ofSeconds(5);

  static final String TIMEOUT_MESSAGE = "no answer in " + TIMEOUT.toSeconds() + " s";

  private ProbePattern() {}

  static MemorySegment of(long seed) {
    byte[] bytes = new byte[BYTES];
    new SplittableRandom(seed).nextBytes(bytes);
    return MemorySegment.ofArray(bytes);
  }
}
