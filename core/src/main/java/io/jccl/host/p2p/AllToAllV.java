package io.jccl.host.p2p;

import io.jccl.call.Call;
import io.jccl.call.Operation;
import io.jccl.host.SegmentCopy;
import io.jccl.memory.HostBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * Runs an uneven all-to-all, whose lengths only each pair of ranks knows, like {@code
 * MPI_Alltoallv}. It has three phases: an empty collective that checks the signature, a transfer
 * for each pair, and another empty collective. The last one makes every rank fail if any pair
 * disagrees.
 */
public final class AllToAllV implements Operation {
  private enum AllToAllPhase {
    ENTRY_BARRIER,
    TRANSFERS,
    EXIT_BARRIER
  }

  private final Operation barrier;
  private final Transfers transfers;
  private final int rank;
  private final int size;
  private final List<Transfer> running = new ArrayList<>();
  private Call call = new Call();
  private AllToAllPhase phase = AllToAllPhase.ENTRY_BARRIER;

  /** How many bytes this rank has copied of the part that it sends to itself. */
  private long selfCopiedBytes;

  public AllToAllV(Operation barrier, Transfers transfers, int rank, int size) {
    this.barrier = barrier;
    this.transfers = transfers;
    this.rank = rank;
    this.size = size;
  }

  @Override
  public void start(Call call) {
    this.call = call;
    phase = AllToAllPhase.ENTRY_BARRIER;
    barrier.start(call);
  }

  @Override
  public PollResult poll() {
    PollResult progress = phase == AllToAllPhase.TRANSFERS ? pollTransfers() : barrier.poll();
    if (progress != PollResult.DONE || phase == AllToAllPhase.EXIT_BARRIER) {
      return progress;
    }
    if (phase == AllToAllPhase.ENTRY_BARRIER) {
      phase = AllToAllPhase.TRANSFERS;
      startTransfers();
    } else {
      phase = AllToAllPhase.EXIT_BARRIER;
      barrier.start(call);
    }
    return PollResult.MOVED;
  }

  private void startTransfers() {
    for (int step = 1; step < size; step++) {
      int to = (rank + step) % size;
      int from = (rank + size - step) % size;
      run(transfers.endpoint(to, true), part(to));
      run(transfers.endpoint(from, false), part(size + from));
    }
    selfCopiedBytes = 0;
  }

  private void run(Transfer transfer, HostBuffer buffer) {
    transfer.start(call, buffer);
    running.add(transfer);
  }

  private HostBuffer part(int index) {
    return (HostBuffer) call.parts.get(index);
  }

  private PollResult pollTransfers() {
    long piece = Math.min(part(rank).bytes() - selfCopiedBytes, SegmentCopy.MAX_BYTES_PER_POLL);
    SegmentCopy.copy(
        part(rank).memory(), selfCopiedBytes, part(size + rank).memory(), selfCopiedBytes, piece);
    selfCopiedBytes += piece;
    boolean moved = piece > 0;
    for (int i = running.size() - 1; i >= 0; i--) {
      PollResult progress = running.get(i).poll();
      moved |= progress != PollResult.IDLE;
      if (progress == PollResult.DONE) {
        running.remove(i);
      }
    }
    if (running.isEmpty() && selfCopiedBytes == part(rank).bytes()) {
      return PollResult.DONE;
    }
    return moved ? PollResult.MOVED : PollResult.IDLE;
  }

  @Override
  public boolean awaits(int peer) {
    if (phase != AllToAllPhase.TRANSFERS) {
      return barrier.awaits(peer);
    }
    return running.contains(transfers.endpoint(peer, true))
        || running.contains(transfers.endpoint(peer, false));
  }
}
