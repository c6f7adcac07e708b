package io.jccl.cuda;

import static io.jccl.cuda.CudaDriver.cuStreamSynchronize;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.JcclException;
import io.jccl.peers.RankLayout;
import io.jccl.settings.LogSubsystem;
import io.jccl.trace.Log;
import java.lang.foreign.MemorySegment;
import java.util.List;

/**
 * Tests which GPUs of a machine can really access each other's memory. With an IOMMU, or with ACS
 * on a PCIe switch, CUDA may grant access although writes are lost. So each rank writes a word to
 * each peer, and the peer checks it.
 */
final class PeerAccessProbe {
  private static final long PATTERN = 0x6a63636c_a5c3e100L;

  /**
   * For each local rank, the address of its FIFO region in GPU memory, or 0 if it is not mapped.
   */
  final long[] windows;

  private final GpuInitContext context;
  private final RankLayout layout;
  private final List<long[]> confirmed;

  PeerAccessProbe(
      GpuInitContext context,
      GpuTopologyExchange topology,
      IpcHandleExchange handleExchange,
      FifoLayout fifoLayout,
      BootstrapExchange exchange) {
    this.context = context;
    int rank = context.peers().rank();
    layout = context.peers().layout();
    List<Integer> near = layout.ranksOnMachineOf(rank);
    int ownSeat = layout.localRankOf(rank);
    windows = new long[near.size()];
    long opened = 0;
    long trusted = 0;
    for (int seat = 0; seat < near.size(); seat++) {
      int peer = near.get(seat);
      windows[seat] = topology.mayMeet(rank, peer) ? open(handleExchange, peer) : 0;
      if (windows[seat] != 0) {
        opened |= 1L << seat;
        if (topology.peerInfos.get(peer).gpu().equals(topology.peerInfos.get(rank).gpu())) {
          trusted |= 1L << seat;
        } else {
          write(
              windows[seat] + fifoLayout.box(0, ownSeat) + FifoControlBlock.SPARE,
              PATTERN + ownSeat);
        }
      }
    }
    List<long[]> writers = exchange.allGather(opened);
    for (int seat = 0; seat < near.size(); seat++) {
      boolean isDue = has(opened & ~trusted, seat) && has(writers.get(near.get(seat))[0], ownSeat);
      if (isDue
          && read(windows[ownSeat] + fifoLayout.box(0, seat) + FifoControlBlock.SPARE)
              == PATTERN + seat) {
        trusted |= 1L << seat;
      } else if (isDue) {
        warnOfLoss(near.get(seat));
      }
    }
    confirmed = exchange.allGather(trusted);
  }

  private static boolean has(long seats, int seat) {
    return (seats >> seat & 1) != 0;
  }

  private long open(IpcHandleExchange handleExchange, int peer) {
    handleExchange.await(IpcMessageRouter.Topic.GPU_WINDOW, peer);
    try {
      return handleExchange.open(IpcMessageRouter.Topic.GPU_WINDOW, peer);
    } catch (JcclException e) {
      if (peer == context.peers().rank()) {
        throw e;
      }
      context
          .log()
          .initInfo(LogSubsystem.P2P, "no peer access to rank " + peer + ": " + e.getMessage());
      return 0;
    }
  }

  private void write(long address, long word) {
    GpuDevice device = context.gpu();
    KernelLauncher pad = new KernelLauncher(device, 16);
    pad.argument.set(JAVA_LONG, 0, address);
    pad.argument.set(JAVA_LONG, 8, word);
    long stream = device.createStream();
    try {
      pad.launch(device.kernels(context.settings()).probe(), 1, 1, stream, false);
      device.call(cuStreamSynchronize, stream);
    } finally {
      device.destroyStream(stream);
    }
  }

  private long read(long address) {
    long[] word = new long[1];
    context.gpu().memory().download(address, MemorySegment.ofArray(word));
    return word[0];
  }

  private void warnOfLoss(int peer) {
    Log.warnUser(
        ("a test write from the GPU of rank %d to the GPU of rank %d never arrived, so they"
                + " use host memory, which is slower. Switch the IOMMU off or to pass-through"
                + " (iommu=pt), and ACS off on the PCIe switches")
            .formatted(peer, context.peers().rank()));
  }

  /**
   * Whether two ranks of one machine use each other's GPU memory. All ranks get the same answer.
   */
  boolean meet(int one, int other) {
    return has(confirmed.get(one)[0], layout.localRankOf(other))
        && has(confirmed.get(other)[0], layout.localRankOf(one));
  }
}
