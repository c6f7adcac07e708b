package io.jccl.cuda.launch;

import static io.jccl.cuda.abi.CallInfo.CAPTURED;
import static java.util.Objects.requireNonNull;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.call.CallSignature;
import io.jccl.cuda.abi.BufferHandle;
import io.jccl.cuda.abi.CallFlag;
import io.jccl.cuda.abi.CallInfo;
import io.jccl.cuda.abi.FifoEndpoint;
import io.jccl.cuda.abi.KernelLimits;
import io.jccl.cuda.abi.TransferArgs;
import io.jccl.cuda.connect.GpuConnections;
import io.jccl.cuda.plan.GridSizer;
import io.jccl.memory.AbstractBuffer;
import io.jccl.program.Program;
import java.util.ArrayList;
import java.util.List;
import java.util.function.IntPredicate;

/**
 * Launches one rank's sends and receives, and its uneven all-to-alls. All that were added go in one
 * launch, and run side by side. Only the rank's calling thread uses this class.
 */
public final class TransferLauncher {
  private final LaunchContext context;
  private final GpuConnections connections;
  private final GridSizer grid;
  private final TransferKernel kernel;
  private final TransferChains chains;
  private final IntPredicate isOwnQueue;
  private final SingleStepTransfers singleSteps;
  private final List<TransferArgs> pool = new ArrayList<>();
  private boolean hasReceive;

  public TransferLauncher(LaunchContext context) {
    this.context = context;
    connections = context.connections;
    grid = connections.grid;
    kernel = new TransferKernel(context);
    chains = new TransferChains(grid);
    isOwnQueue = chains::usesQueue;
    singleSteps = new SingleStepTransfers(context, kernel);
  }

  public void add(Call call, long sequence, int queue) {
    boolean sends = call.kind == CallKind.SEND;
    TransferArgs transfer =
        add(call, sequence, queue, requireNonNull(sends ? call.send : call.recv), sends, call.peer);
    transfer.expectedSignature = CallSignature.asSendTo(call.signature, connections.rank);
  }

  /** Launches the parts of an uneven all-to-all, which take a launch of their own. */
  public void launchUneven(Call call, long sequence, long stream) {
    int ranks = grid.ranks();
    for (int peer = 0; peer < ranks; peer++) {
      add(call, sequence, 0, call.parts.get(peer), true, peer).expectedSignature = call.signature;
      add(call, sequence, 0, call.parts.get(ranks + peer), false, peer).expectedSignature =
          call.signature;
    }
    launch(stream);
  }

  private TransferArgs add(
      Call call, long sequence, int queue, AbstractBuffer data, boolean sends, int peer) {
    if (chains.transferCount() == pool.size()) {
      pool.add(new TransferArgs());
    }
    TransferArgs transfer = pool.get(chains.transferCount());
    int fifoKind = queue == 0 ? FifoEndpoint.COLLECTIVES : FifoEndpoint.TRANSFERS;
    transfer.endpoint = FifoEndpoint.index(fifoKind, peer, grid.ranks()) + (sends ? 1 : 0);
    connections.prepare(transfer.endpoint);
    transfer.endpointAddress = context.memory.endpointAddress(transfer.endpoint);
    FifoEndpoint endpoint = connections.endpoint(transfer.endpoint);
    long bytes = data.bytes();
    boolean isLowLatency = endpoint.slotPackets() > 0 && bytes <= maxPacketBytes(endpoint);
    CallInfo info = transfer.call;
    info.set(call, sequence, queue, context.memory.statusAddress(queue));
    info.count = data.count();
    info.bytes = bytes;
    info.flags |=
        CallFlag.SENDS.bitIf(sends)
            | CallFlag.LOW_LATENCY.bitIf(isLowLatency)
            | CallFlag.MAY_BE_EXPOSED.bitIf(!sends && connections.allowsZeroCopy(peer));
    transfer.peer = peer;
    transfer.buffer = data.start();
    transfer.handle = BufferHandle.NONE;
    transfer.begin = 0;
    transfer.end = bytes;
    // The chunks are about equal, and both ranks cut them alike.
    long chunks = Math.max(1, Math.ceilDiv(bytes, endpoint.slotBytes()));
    transfer.chunkBytes = (int) (Math.max(1, Math.ceilDiv(bytes, chunks)) + 127) & -128;
    hasReceive |= !sends;
    chains.add(transfer);
    return transfer;
  }

  /** Packets are twice as long as their data, which costs more over PCIe. */
  private static long maxPacketBytes(FifoEndpoint endpoint) {
    return (long) endpoint.slotPackets()
        * KernelLimits.PACKET_DATA_BYTES
        / (endpoint.isOnHost() ? 4 : 1);
  }

  public void launch(long stream) {
    if (chains.size() == 0) {
      return;
    }
    try {
      boolean isUploaded = context.endpoints.uploadFor(chains, stream);
      long packets = 0;
      for (int i = 0; i < chains.size(); i++) {
        packets = Math.max(packets, chooseProtocols(chains.get(i).transfers));
      }
      if (connections.isStreamWaitMode && singleSteps.canLaunch(chains)) {
        singleSteps.launch(chains, stream);
        return;
      }
      if (chains.size() > grid.blockLimit()) {
        chains.orderByDistance(connections.rank);
      }
      long wanted = chains.countWantedExtraBlocks();
      int blocks =
          chains.assignBlocks(
              wanted, wanted == 0 ? 0 : context.availableBlocks(stream, isOwnQueue));
      long sequence = 0;
      for (int i = 0; i < chains.size(); i++) {
        CallInfo last = chains.get(i).last().call;
        sequence = last.sequence;
        context.queues.recordBlocks(
            last.queue, sequence, last.queue == 0 ? blocks : chains.get(i).blocks);
      }
      int threads = Math.min(grid.threadsFor(blocks), grid.threadsForPackets(packets));
      boolean startsEarly = !isUploaded && !connections.isStreamWaitMode;
      kernel.launch(chains, blocks, threads, stream, sequence == CAPTURED, startsEarly);
    } finally {
      chains.clear();
      hasReceive = false;
    }
  }

  /**
   * Gives a chain's long sends their handles, if all of them can have one. Returns the size of its
   * longest transfer, in packets.
   *
   * <p>A zero-copy send waits for its receiver. So sends that fit in the slots are staged, and let
   * their stream go on, unless the launch waits for a peer anyway.
   */
  private long chooseProtocols(List<TransferArgs> chain) {
    TransferArgs first = chain.get(0);
    long maxBytes = 0;
    long messages = 0;
    for (int i = 0; i < chain.size(); i++) {
      maxBytes = Math.max(maxBytes, chain.get(i).call.bytes);
      messages += chain.get(i).chunks();
    }
    boolean isSelf = first.peer == connections.rank;
    if (first.sends()
        && (isSelf
            || (connections.allowsZeroCopy(first.peer)
                && (hasReceive || messages > Program.SLOTS)))) {
      boolean allHaveHandles = true;
      for (int i = 0; i < chain.size(); i++) {
        TransferArgs send = chain.get(i);
        if (!send.isLowLatency()) {
          send.handle =
              isSelf
                  ? send.buffer
                  : context.handleOf(send.buffer, send.call.bytes, send.call.sequence);
          allHaveHandles &= send.handle != BufferHandle.NONE;
        }
      }
      for (int i = 0; !allHaveHandles && i < chain.size(); i++) {
        chain.get(i).handle = BufferHandle.NONE;
      }
    }
    return Math.ceilDiv(maxBytes, KernelLimits.PACKET_DATA_BYTES);
  }
}
