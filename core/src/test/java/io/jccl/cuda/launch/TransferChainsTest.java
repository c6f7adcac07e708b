package io.jccl.cuda.launch;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.cuda.abi.FifoEndpoint;
import io.jccl.cuda.abi.KernelLimits;
import io.jccl.cuda.abi.TransferArgs;
import io.jccl.cuda.plan.GridSizer;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(30)
class TransferChainsTest {
  private static final int RANKS = 16_384;

  /** Returns the peers of a launch's blocks, for a group with all receives before all sends. */
  private static List<Integer> peersOfBlocks(int rank) {
    TransferChains chains =
        new TransferChains(new GridSizer(RANKS, 1, false, 132, KernelLimits.THREADS, 1, 32));
    for (int i = 0; i < 2 * RANKS; i++) {
      TransferArgs transfer = new TransferArgs();
      transfer.peer = i % RANKS;
      transfer.endpoint =
          FifoEndpoint.index(FifoEndpoint.TRANSFERS, transfer.peer, RANKS) + i / RANKS;
      chains.add(transfer);
    }
    chains.orderByDistance(rank);
    assertThat(IntStream.range(0, chains.size()))
        .hasSize(2 * RANKS)
        .allMatch(block -> chains.get(block).first().sends() == (block % 2 == 0));
    return IntStream.range(0, chains.size()).mapToObj(i -> chains.get(i).first().peer).toList();
  }

  /** Two resident blocks on each GPU are then enough for all transfers to finish. */
  @Test
  void aSendAndItsReceiveStartSideBySide() {
    int sender = 9000;
    List<Integer> peers = peersOfBlocks(sender);
    for (int receiver : new int[] {0, sender - 1, sender, RANKS - 1}) {
      int block = 2 * Math.floorMod(receiver - sender, RANKS);
      assertThat(peers.get(block)).isEqualTo(receiver);
      assertThat(peersOfBlocks(receiver).get(block + 1)).isEqualTo(sender);
    }
  }
}
