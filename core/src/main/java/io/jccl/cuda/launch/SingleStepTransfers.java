package io.jccl.cuda.launch;

import io.jccl.cuda.abi.CallFlag;
import io.jccl.cuda.abi.KernelLimits;
import io.jccl.cuda.abi.TransferArgs;
import io.jccl.cuda.connect.GpuConnections;
import io.jccl.cuda.plan.GridSizer;
import io.jccl.program.Program;
import java.util.List;

/**
 * Launches transfers one batch of chunks at a time, with {@linkplain StreamWaitLauncher stream
 * waits} in between.
 */
final class SingleStepTransfers {
  private final GpuConnections connections;
  private final GridSizer grid;
  private final TransferKernel kernel;
  private final StreamWaitLauncher streamWaits;
  private final TransferChains step;

  SingleStepTransfers(LaunchContext context, TransferKernel kernel) {
    this.kernel = kernel;
    connections = context.connections;
    grid = connections.grid;
    streamWaits = new StreamWaitLauncher(context);
    step = new TransferChains(grid);
  }

  /**
   * Whether the transfers can run as single steps, which run one after another. Several chains can
   * only do so if all that they send fits in the slots, so that no send waits for its receiver, and
   * if they receive transfers from at most one peer, since several senders might wait for each
   * other.
   */
  boolean canLaunch(TransferChains chains) {
    long steps = 0;
    long ownTransfers = 0;
    int senders = 0;
    boolean fits = true;
    for (int i = 0; i < chains.size(); i++) {
      List<TransferArgs> chain = chains.get(i).transfers;
      TransferArgs first = chain.get(0);
      if (first.peer == connections.rank) {
        ownTransfers += chain.size();
        continue;
      }
      long messages = 0;
      for (int t = 0; t < chain.size(); t++) {
        messages += chain.get(t).chunks();
        steps += Math.ceilDiv(chain.get(t).chunks(), Program.CHUNKS_PER_BATCH);
      }
      fits &= !first.sends() || messages <= Program.SLOTS;
      senders += !first.sends() && first.call.queue != 0 ? 1 : 0;
    }
    return steps > 0
        && steps <= StreamWaitLauncher.MAX_SINGLE_STEPS
        && ownTransfers <= KernelLimits.INLINE_TRANSFERS
        && (chains.size() == 1 || (fits && senders <= 1));
  }

  /**
   * Launches transfers to this rank itself first and together, then all sends, and then the rest.
   */
  void launch(TransferChains chains, long stream) {
    // The parts of an uneven all-to-all are one call, whose end only the last launch reports.
    int lastReceive = -1;
    for (int i = 0; i < chains.size(); i++) {
      TransferArgs first = chains.get(i).first();
      lastReceive = first.peer != connections.rank && !first.sends() ? i : lastReceive;
    }
    for (int i = 0; i < chains.size(); i++) {
      List<TransferArgs> chain = chains.get(i).transfers;
      if (chain.get(0).call.queue == 0 && i != lastReceive) {
        chain.get(0).call.sequence = 0;
      }
      for (int t = 0; chain.get(0).peer == connections.rank && t < chain.size(); t++) {
        step.add(chain.get(t));
      }
    }
    launchStep(stream);
    for (int pass = 0; pass < 2; pass++) {
      for (int i = 0; i < chains.size(); i++) {
        List<TransferArgs> chain = chains.get(i).transfers;
        boolean isDue =
            chain.get(0).peer != connections.rank && chain.get(0).sends() == (pass == 0);
        for (int t = 0; isDue && t < chain.size(); t++) {
          launchInSteps(chain.get(t), stream);
        }
      }
    }
  }

  private void launchInSteps(TransferArgs transfer, long stream) {
    long sequence = transfer.call.sequence;
    long chunks = transfer.chunks();
    transfer.call.flags |= CallFlag.FOLLOWS_STREAM_WAIT.bit;
    for (long chunk = 0; chunk < chunks; chunk += Program.CHUNKS_PER_BATCH) {
      int messages = (int) Math.min(Program.CHUNKS_PER_BATCH, chunks - chunk);
      transfer.begin = chunk * transfer.chunkBytes;
      transfer.end = Math.min(transfer.call.bytes, (chunk + messages) * transfer.chunkBytes);
      transfer.call.sequence = chunk + messages == chunks ? sequence : 0;
      streamWaits.add(transfer.endpoint);
      streamWaits.enqueueWait(transfer.call, messages, chunk == 0, stream);
      step.add(transfer);
      launchStep(stream);
    }
  }

  private void launchStep(long stream) {
    try {
      if (step.size() > 0) {
        int blocks = step.assignBlocks(step.countWantedExtraBlocks(), grid.blocksWithoutWaits());
        kernel.launch(step, blocks, grid.threads(), stream, false, false);
      }
    } finally {
      step.clear();
    }
  }
}
