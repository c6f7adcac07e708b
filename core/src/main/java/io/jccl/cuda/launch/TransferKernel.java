package io.jccl.cuda.launch;

import static io.jccl.cuda.abi.Structs.EXTRA_BLOCK;
import static io.jccl.cuda.abi.Structs.TRANSFER;
import static io.jccl.cuda.abi.Structs.TRANSFER_LAUNCH;

import io.jccl.cuda.abi.CallInfo;
import io.jccl.cuda.abi.KernelLimits;
import io.jccl.cuda.abi.StructWriter;
import io.jccl.cuda.abi.TransferArgs;
import io.jccl.cuda.driver.DeviceRegion;
import io.jccl.cuda.driver.KernelLauncher;
import io.jccl.cuda.driver.PinnedMemoryPool;

/** Encodes chains of transfers whose blocks have been assigned, and launches their kernel. */
final class TransferKernel {
  private static final int SPILLED = TRANSFER_LAUNCH.offset("spilled");
  private static final int CHAINS = TRANSFER_LAUNCH.offset("chains");
  private static final int EXTRA_CHAINS =
      TRANSFER_LAUNCH.offset("extraBlocks") + EXTRA_BLOCK.offset("chain");
  private static final int EXTRA_NUMBERS =
      TRANSFER_LAUNCH.offset("extraBlocks") + EXTRA_BLOCK.offset("block");
  private static final int EXTRA_BYTES = EXTRA_BLOCK.bytes();
  private static final int TRANSFERS = TRANSFER_LAUNCH.offset("transfers");
  private static final int TRANSFER_BYTES = TRANSFER.bytes();

  private final LaunchContext context;
  private final KernelLauncher launcher;
  private final StructWriter argument = new StructWriter(TRANSFER_LAUNCH.bytes());

  TransferKernel(LaunchContext context) {
    this.context = context;
    launcher = new KernelLauncher(context.device, TRANSFER_LAUNCH.bytes());
    argument.putLong(TRANSFER_LAUNCH.offset("comm"), context.memory.deviceComm());
  }

  /**
   * {@code isCaptured} says that a graph, and not the chains' queues, must keep what the kernel
   * reads.
   */
  void launch(
      TransferChains chains,
      int blocks,
      int threads,
      long stream,
      boolean isCaptured,
      boolean startsEarly) {
    int bytes = chains.transferCount() * TRANSFER_BYTES;
    boolean spills = chains.transferCount() > KernelLimits.INLINE_TRANSFERS;
    StructWriter transfers = spills ? new StructWriter(bytes) : argument;
    writeChains(chains, blocks, transfers, spills ? 0 : TRANSFERS);
    argument.putLong(SPILLED, spills ? spill(chains, transfers, bytes, isCaptured) : 0);
    argument.putLong(CHAINS, chains.size());
    argument.copyTo(launcher.argument, TRANSFERS + (spills ? 0 : bytes));
    launcher.launch(
        spills
            ? context.kernels.spilledTransfers()
            : chains.isAllLowLatency()
                ? context.kernels.lowLatencyTransfers()
                : context.kernels.transfers(),
        blocks,
        threads,
        stream,
        startsEarly);
  }

  /** Writes the first transfer of each chain, and then all others. */
  private void writeChains(TransferChains chains, int blocks, StructWriter to, int at) {
    int next = chains.size();
    int extra = 0;
    for (int index = 0; index < chains.size(); index++) {
      TransferChains.TransferChain chain = chains.get(index);
      for (int block = 1; block < chain.blocks; block++, extra++) {
        argument.putByte(EXTRA_CHAINS + extra * EXTRA_BYTES, index);
        argument.putByte(EXTRA_NUMBERS + extra * EXTRA_BYTES, block);
      }
      long lastSequence = chain.last().call.sequence;
      for (int t = 0, position = index; t < chain.transfers.size(); t++) {
        TransferArgs transfer = chain.transfers.get(t);
        transfer.call.sequence = lastSequence; // A chain reports once, when it ends or fails.
        transfer.blocks = chain.blocks;
        transfer.callBlocks = transfer.call.queue == 0 ? blocks : chain.blocks;
        transfer.next = t + 1 < chain.transfers.size() ? next++ : 0;
        transfer.writeTo(to, at + position * TRANSFER_BYTES);
        position = transfer.next;
      }
    }
  }

  private long spill(TransferChains chains, StructWriter transfers, int bytes, boolean isCaptured) {
    try (DeviceRegion spilled = PinnedMemoryPool.allocate(context.device, bytes)) {
      transfers.copyTo(spilled.segment(), bytes);
      for (int i = 0; i < chains.size(); i++) {
        CallInfo last = chains.get(i).last().call;
        context.queues.adopt(spilled.share(), last.queue, isCaptured ? 0 : last.sequence);
      }
      return spilled.address;
    }
  }
}
