package io.jccl.host.p2p;

import io.jccl.call.Call;
import io.jccl.call.Operation;
import io.jccl.host.SegmentCopy;
import io.jccl.memory.HostBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * Runs an all-to-all whose lengths only each pair of ranks knows, like {@code MPI_Alltoallv}. It
 * has three phases: an empty collective that checks the signature, a transfer for each pair, and
 * another empty collective. The last one makes every rank fail if any pair disagrees.
 */
public final class AllToAllV implements Operation {
  private enum Phase {
    OPENING,
    TRANSFERS,
    CLOSING
  }

  private final Operation barrier;
  private final Transfers transfers;
  private final int rank;
  private final int size;
  private final List<Transfer> running = new ArrayList<>();
  private Call call = new Call();
  private Phase phase = Phase.OPENING;

  /** How many bytes this rank has copied of the part that it sends to itself. */
  private long ownBytes;

  public AllToAllV(Operation barrier, Transfers transfers, int rank, int size) {
    this.barrier = barrier;
    this.transfers = transfers;
    this.rank = rank;
    this.size = size;
  }

  @Override
  public void start(Call call) {
    this.call = call;
    phase = Phase.OPENING;
    barrier.start(call);
  }

  @Override
  public Progress poll() {
    Progress progress = phase == Phase.TRANSFERS ? pollTransfers() : barrier.poll();
    if (progress != Progress.DONE || phase == Phase.CLOSING) {
      return progress;
    }
    if (phase == Phase.OPENING) {
      phase = Phase.TRANSFERS;
      startTransfers();
    } else {
      phase = Phase.CLOSING;
      barrier.start(call);
    }
    return Progress.MOVED;
  }

  private void startTransfers() {
    for (int step = 1; step < size; step++) {
      int to = (rank + step) % size;
      int from = (rank + size - step) % size;
      run(transfers.end(to, true), part(to));
      run(transfers.end(from, false), part(size + from));
    }
    ownBytes = 0;
  }

  private void run(Transfer transfer, HostBuffer buffer) {
    transfer.start(call, buffer);
    running.add(transfer);
  }

  private HostBuffer part(int index) {
    return (HostBuffer) call.parts.get(index);
  }

  private Progress pollTransfers() {
    long piece = Math.min(part(rank).bytes() - ownBytes, SegmentCopy.MOST_A_POLL);
    SegmentCopy.copy(part(rank).memory(), ownBytes, part(size + rank).memory(), ownBytes, piece);
    ownBytes += piece;
    boolean moved = piece > 0;
    for (int i = running.size() - 1; i >= 0; i--) {
      Progress progress = running.get(i).poll();
      moved |= progress != Progress.IDLE;
      if (progress == Progress.DONE) {
        running.remove(i);
      }
    }
    if (running.isEmpty() && ownBytes == part(rank).bytes()) {
      return Progress.DONE;
    }
    return moved ? Progress.MOVED : Progress.IDLE;
  }

  @Override
  public boolean awaits(int peer) {
    if (phase != Phase.TRANSFERS) {
      return barrier.awaits(peer);
    }
    return running.contains(transfers.end(peer, true))
        || running.contains(transfers.end(peer, false));
  }
}
