package io.jccl.cuda;

import static io.jccl.ReduceOp.SUM;
import static io.jccl.cuda.GpuRanks.distinctInts;
import static io.jccl.cuda.Protocol.LOW_LATENCY;
import static io.jccl.cuda.Protocol.STAGED;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.cuda.abi.FifoEndpoint;
import io.jccl.program.Program;
import java.util.List;
import java.util.function.ObjIntConsumer;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Checks that a packet from 2^32 messages ago, which has the same flag, is not taken for a new one.
 * Each test fills the slots with long messages, and skips to the messages that must refresh them.
 * Those leave most packets unused. Then rank 0 polls for long messages before rank 1 sends them.
 */
@ExtendWith(NeedsGpu.class)
@Timeout(60)
class GpuFlagWrapTest {
  private static final long WRAP = 1L << 32;
  private static final int CHANNEL_SLOTS = 2;

  private int calls;

  @ParameterizedTest
  @EnumSource
  void aChannelRefreshesItsPacketsInEveryProtocol(Protocol refreshing) {
    try (GpuRanks ranks = GpuRanks.asSeparateGpus(2, "NCCL_MAX_NCHANNELS=1")) {
      int longest = ranks.internals(0).twoRoundBytes();
      List<UserMemory> memory = ranks.allocate(refreshing, 4L * longest);
      sum(ranks, memory, longest); // The other slot keeps its zeros, which are flag 0.
      ranks.forEachRank(rank -> ranks.internals(rank).skipChannelsTo(WRAP - CHANNEL_SLOTS - 1));
      for (int slot = 0; slot < CHANNEL_SLOTS; slot++) {
        int bytes = refreshing == LOW_LATENCY ? 8 : 2 * longest;
        assertThat(Protocol.ofAllReduce(ranks.rank(0), () -> sum(ranks, memory, bytes)))
            .isEqualTo(refreshing);
      }
      for (int slot = 0; slot < CHANNEL_SLOTS; slot++) {
        sum(ranks, memory, longest);
      }
      assertThat(ranks.internals(0).channelTotal("round")).isEqualTo(WRAP + 1);
    }
  }

  @ParameterizedTest
  @EnumSource
  void aFifoRefreshesItsPacketsInEveryProtocol(Protocol refreshing) {
    try (GpuRanks ranks = GpuRanks.asSeparateGpus(2, "")) {
      int longest = ranks.internals(0).transferPacketBytes();
      List<UserMemory> memory = ranks.allocate(refreshing, 4L * longest);
      for (int slot = 1; slot < Program.SLOTS; slot++) {
        exchange(ranks, memory, longest);
      }
      ranks.forEachRank(
          rank ->
              ranks
                  .internals(rank)
                  .skipFifosTo(FifoEndpoint.TRANSFERS, 1 - rank, WRAP - Program.SLOTS - 1));
      for (int slot = 0; slot < Program.SLOTS; slot++) {
        exchange(ranks, memory, refreshing == LOW_LATENCY ? 8 : longest + 8);
      }
      for (int slot = 0; slot < Program.SLOTS; slot++) {
        exchange(ranks, memory, longest);
      }
    }
  }

  /** A ring of two ranks sends as much as its buffer has. The longest call does not use packets. */
  @ParameterizedTest
  @ValueSource(doubles = {0.01, 1.5, 17})
  void aProgramRefreshesItsPacketsInEveryProtocol(double refreshingSlots) {
    try (GpuRanks ranks = GpuRanks.asSeparateGpus(2, "NCCL_ALGO=Ring NCCL_BUFFSIZE=1048576")) {
      int slot = ranks.internals(0).transferPacketBytes();
      List<UserMemory> memory = ranks.allocate(STAGED, 18L * slot);
      for (int message = 1; message < Program.SLOTS; message++) {
        sum(ranks, memory, slot);
      }
      ranks.forEachRank(
          rank ->
              ranks
                  .internals(rank)
                  .skipFifosTo(FifoEndpoint.COLLECTIVES, 1 - rank, WRAP - Program.SLOTS - 1));
      // A call takes one message, or all slots, or more.
      for (int call = 0; call < (refreshingSlots < 1 ? Program.SLOTS : 1); call++) {
        sum(ranks, memory, (int) (refreshingSlots * slot) & -8);
      }
      for (int message = 0; message < Program.SLOTS; message++) {
        sum(ranks, memory, slot);
      }
    }
  }

  private void sum(GpuRanks ranks, List<UserMemory> memory, int bytes) {
    int value = ++calls;
    memory.forEach(UserMemory::rewind);
    List<Buffer> data = memory.stream().map(each -> each.filled(bytes, value)).toList();
    runWithRankOneLate(ranks, (on, rank) -> on.allReduce(data.get(rank), data.get(rank), SUM));
    data.forEach(sum -> assertThat(distinctInts(sum)).containsExactly(2 * value));
  }

  private void exchange(GpuRanks ranks, List<UserMemory> memory, int bytes) {
    int value = ++calls;
    memory.forEach(UserMemory::rewind);
    List<Buffer> out = memory.stream().map(each -> each.filled(bytes, value)).toList();
    List<Buffer> in = memory.stream().map(each -> each.filled(bytes, -1)).toList();
    runWithRankOneLate(
        ranks, (on, rank) -> GpuRanks.exchange(on, out.get(rank), in.get(rank), 1 - rank));
    in.forEach(received -> assertThat(distinctInts(received)).containsExactly(value));
  }

  private static void runWithRankOneLate(GpuRanks ranks, ObjIntConsumer<Collectives> callsOfRank) {
    ranks.run(
        (on, rank) -> {
          if (rank == 1) {
            ranks.internals(0).awaitStall();
          }
          callsOfRank.accept(on, rank);
        });
  }
}
