package io.jccl.peers.state;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.net.Frame;
import io.jccl.os.RawMemory;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/**
 * Publishes the sequence numbers of a rank's latest transfers in its {@link SharedRankState}. They
 * show a waiting peer whether the other end of its transfer has started, and in which kind of
 * memory. The first {@link #MAX_PEERS} peers that the rank uses get a row each.
 */
public final class TransferCounts {
  static final int MAX_PEERS = 128;

  // The row count comes first. A row holds the peer's rank, then the latest send and the latest
  // receive, each for host memory and for GPU memory.
  private static final int ROWS = 8;
  private static final int SENDS = 8;
  private static final int RECEIVES = 24;
  private static final int ON_GPU = 8;
  private static final int ROW_BYTES = 40;

  static final int BYTES = ROWS + MAX_PEERS * ROW_BYTES;

  /** The sequence number of the latest transfer in one direction for each kind of memory, or 0. */
  record LatestTransfers(long onHost, long onGpu) {
    static final LatestTransfers NONE = new LatestTransfers(0, 0);

    long number() {
      return Math.max(onHost, onGpu);
    }
  }

  /** The latest transfers to and from one peer. */
  record PeerTransfers(int peer, LatestTransfers sends, LatestTransfers receives)
      implements Frame.Body {
    @Override
    public void writeTo(DataOutput out) throws IOException {
      out.writeChar(peer);
      for (LatestTransfers latest : List.of(sends, receives)) {
        out.writeLong(latest.onHost);
        out.writeLong(latest.onGpu);
      }
    }

    static PeerTransfers readFrom(DataInput in) throws IOException {
      return new PeerTransfers(
          in.readChar(),
          new LatestTransfers(in.readLong(), in.readLong()),
          new LatestTransfers(in.readLong(), in.readLong()));
    }
  }

  private final long address;

  TransferCounts(long address) {
    this.address = address;
  }

  /** Returns the address of a new row for a peer, or -1 if there is no room. */
  public long addRow(int peer) {
    long rows = RawMemory.get(address);
    if (rows == MAX_PEERS) {
      return -1;
    }
    long row = address + ROWS + rows * ROW_BYTES;
    RawMemory.set(row, peer);
    RawMemory.setRelease(address, rows + 1);
    return row;
  }

  public void record(long row, Call transfer, long number) {
    if (row >= 0) {
      long direction = transfer.kind == CallKind.SEND ? SENDS : RECEIVES;
      RawMemory.setRelease(row + direction + (transfer.onGpu ? ON_GPU : 0), number);
    }
  }

  List<PeerTransfers> read() {
    List<PeerTransfers> rows = new ArrayList<>();
    for (long i = 0, rowCount = Math.min(RawMemory.getAcquire(address), MAX_PEERS);
        i < rowCount;
        i++) {
      long row = address + ROWS + i * ROW_BYTES;
      rows.add(
          new PeerTransfers(
              (int) RawMemory.get(row), latestAt(row + SENDS), latestAt(row + RECEIVES)));
    }
    return rows;
  }

  /** Reads a consistent snapshot of the host and GPU sequence numbers. */
  private static LatestTransfers latestAt(long words) {
    while (true) {
      LatestTransfers latest =
          new LatestTransfers(RawMemory.getAcquire(words), RawMemory.getAcquire(words + ON_GPU));
      if (RawMemory.getAcquire(words) == latest.onHost) {
        return latest;
      }
    }
  }
}
