package io.jccl.cuda;

import static io.jccl.ReduceOp.SUM;
import static io.jccl.cuda.GpuRanks.distinctInts;
import static io.jccl.cuda.Protocol.LOW_LATENCY;
import static io.jccl.cuda.Protocol.ZERO_COPY;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.ReduceOp;
import io.jccl.cuda.abi.KernelLimits;
import java.util.List;
import java.util.function.BiConsumer;
import java.util.function.LongFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Tests groups of calls, and sends outside a group, on the way of separate GPUs. */
@ExtendWith(NeedsGpu.class)
@Timeout(120)
class GpuGroupTest {
  private static final int RANKS = 3;

  /** More calls than the argument of one launch holds. */
  private static final int MANY = KernelLimits.GROUP_CALLS + 3;

  @ParameterizedTest
  @EnumSource
  void collectivesThatShareBuffersRunInOrder(Protocol protocol) {
    compare(
        protocol,
        (comparison, count) ->
            comparison.compare(
                "a chain of collectives",
                (on, buffers) ->
                    on.group(
                        group -> {
                          Buffer a = buffers.apply(count);
                          Buffer b = buffers.apply(count);
                          Buffer c = buffers.apply(count);
                          Buffer all = buffers.apply(RANKS * count);
                          group.allReduce(a, b, SUM);
                          group.allGather(b, all); // This reads an earlier output.
                          group.broadcast(c, b, 1); // This overwrites an earlier input.
                          group.allReduce(a, c, ReduceOp.MAX);
                          group.broadcast(a, c, 2); // This overwrites an earlier output.
                        })));
  }

  @ParameterizedTest
  @EnumSource
  void ranksMayGroupTheSameCallsDifferently(Protocol protocol) {
    compare(
        protocol,
        (comparison, count) ->
            comparison.compare(
                "groups of one, of three and of all",
                (on, buffers) -> {
                  int perGroup = new int[] {1, 3, MANY}[comparison.rank()];
                  for (int first = 0; first < MANY; first += perGroup) {
                    IntStream calls = IntStream.range(first, Math.min(first + perGroup, MANY));
                    on.group(
                        group -> calls.forEach(call -> collective(group, buffers, call, count)));
                  }
                }));
  }

  private static void collective(
      Collectives on, LongFunction<Buffer> buffers, int call, long count) {
    switch (call % 4) {
      case 0 -> on.allReduce(buffers.apply(count), buffers.apply(count), SUM);
      case 1 -> on.allGather(buffers.apply(call), buffers.apply((long) RANKS * call));
      case 2 -> on.broadcast(buffers.apply(count), buffers.apply(count), call % RANKS);
      default -> on.allReduce(buffers.apply(40L * call), buffers.apply(40L * call), SUM);
    }
  }

  @ParameterizedTest
  @EnumSource
  void aGroupMayHaveMoreTransfersThanALaunchHolds(Protocol protocol) {
    compare(
        protocol,
        (comparison, count) ->
            comparison.compare(
                "four transfers each way between all ranks",
                (on, buffers) ->
                    on.group(
                        group -> {
                          for (int i = 0; i < 4 * RANKS; i++) {
                            int turn = i / RANKS;
                            long length = turn % 2 == 0 ? count + turn : turn;
                            group.recv(buffers.apply(length), i % RANKS);
                            group.send(buffers.apply(length), i % RANKS);
                          }
                        })));
  }

  /** Runs a comparison twice, which makes blocking calls and then calls on a stream. */
  private static void compare(Protocol protocol, BiConsumer<HostComparison, Long> withCount) {
    try (GpuRanks ranks = GpuRanks.asSeparateGpus(RANKS, "")) {
      RankInternals first = ranks.internals(0);
      long bulkBytes = Math.max(first.oneStagedRoundBytes(), first.transferPacketBytes()) + 4L;
      long count = protocol == LOW_LATENCY ? 1001 : bulkBytes / Integer.BYTES;
      HostComparison.run(
          ranks,
          ranks.allocate(protocol, 2 * MANY * bulkBytes),
          comparison -> {
            withCount.accept(comparison, count);
            withCount.accept(comparison, count);
          });
    }
  }

  @ParameterizedTest
  @EnumSource
  void aLoneSendThatFitsInTheSlotsDoesNotWaitForItsReceiver(Protocol protocol) {
    try (GpuRanks ranks = GpuRanks.asSeparateGpus(2, "JCCL_TIMEOUT=10")) {
      RankInternals sender = ranks.internals(0);
      int bytes =
          protocol == LOW_LATENCY ? sender.transferPacketBytes() : sender.transferSlotsBytes();
      List<UserMemory> memory = ranks.allocate(protocol, bytes);
      assertThat(sender.isExposed(memory.get(0).address)).isEqualTo(protocol == ZERO_COPY);
      Buffer out = memory.get(0).filled(bytes, 1);
      Buffer in = memory.get(1).filled(bytes, 0);
      ranks.rank(0).send(out, 1);
      GpuRanks.fill(out, 2);
      ranks.rank(1).recv(in, 0);
      assertThat(distinctInts(in)).containsExactly(1);
    }
  }
}
