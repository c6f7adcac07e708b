package io.jccl.cuda;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.Communicator;
import java.util.stream.LongStream;

/** The ways in which kernels move a call's data. */
enum Protocol {
  LOW_LATENCY,
  ZERO_COPY,
  STAGED;

  /**
   * Runs an all-reduce to its end, and returns the protocol that its kernel took. A block never
   * meets its peers with packets. With zero-copy it meets them once, after headers that all have
   * handles.
   */
  static Protocol ofAllReduce(Communicator comm, Runnable allReduce) {
    RankInternals rank = new RankInternals(comm);
    long[] roundsBefore = rank.channelStates("round");
    long meetingsBefore = rank.channelTotal("step");
    allReduce.run();
    long rounds = rank.channelTotal("round") - LongStream.of(roundsBefore).sum();
    long meetings = rank.channelTotal("step") - meetingsBefore;
    assertThat(rounds).as("the rounds of all channels").isPositive();
    if (meetings == 0) {
      return LOW_LATENCY;
    }
    return meetings == rounds && rank.lastHeadersHaveHandles(roundsBefore) ? ZERO_COPY : STAGED;
  }

  /**
   * Allocates memory on which calls that are too long for packets take this protocol, provided that
   * the ranks are on separate GPUs with peer access, or act so.
   */
  UserMemory allocate(Communicator comm, long bytes) {
    RankInternals rank = new RankInternals(comm);
    if (this != ZERO_COPY) {
      return UserMemory.fromPool(rank.device(), bytes);
    }
    UserMemory memory = UserMemory.malloc(rank.device(), bytes);
    rank.gpu().register(memory.address, bytes);
    return memory;
  }
}
