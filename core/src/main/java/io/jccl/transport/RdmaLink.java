package io.jccl.transport;

import static java.util.Objects.requireNonNull;

import io.jccl.memory.FifoSlots;
import io.jccl.memory.HostBuffer;
import io.jccl.net.ConnectionManager.ConnectionId;
import io.jccl.peers.RemotePeers;
import io.jccl.rdma.Adapters;
import io.jccl.rdma.RdmaStream;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The link of a rank that has RDMA ports. It uses an {@link RdmaStream} if the two ends can set one
 * up, and otherwise TCP. No data moves until that is decided.
 */
final class RdmaLink extends Link {
  private final Adapters adapters;
  private final TcpSockets sockets;
  private final ConnectionId connectionId;
  private final ZeroCopyPolicy zeroCopy;
  private final Supplier<Link> openTcp;
  private final Consumer<String> logTransport;
  private @Nullable RdmaStream stream;
  private @Nullable Link socket;
  private int sleepCount;

  RdmaLink(
      Adapters adapters,
      TcpSockets sockets,
      RemotePeers remotePeers,
      ConnectionId connectionId,
      ZeroCopyPolicy zeroCopy,
      Supplier<Link> openTcp,
      Consumer<String> logTransport) {
    this.adapters = adapters;
    this.sockets = sockets;
    this.connectionId = connectionId;
    this.zeroCopy = zeroCopy;
    this.openTcp = openTcp;
    this.logTransport = logTransport;
    if (connectionId.isOutgoing()) {
      remotePeers.connectForRdma(connectionId);
    }
  }

  @Override
  public int write(HostBuffer from, long offset, int bytes) {
    RdmaStream open = stream();
    if (open != null) {
      return open.write(from, offset, bytes, zeroCopy.appliesTo(from));
    }
    if (socket == null || !from.isGpuBacked()) {
      return socket == null ? 0 : socket.write(from, offset, bytes);
    }
    HostBuffer bounce = adapters.bounce(from);
    int piece = (int) Math.min(bytes, bounce.bytes());
    adapters.copyFromGpu(from, offset, piece);
    return socket.write(bounce, 0, piece);
  }

  @Override
  public boolean flush() {
    if (stream == null) {
      return socket == null || socket.flush();
    }
    return requireNonNull(stream()).flush();
  }

  @Override
  public int read(HostBuffer into, long offset, int bytes) {
    RdmaStream open = stream();
    if (open != null) {
      return open.read(into, offset, bytes, zeroCopy.appliesTo(into));
    }
    if (socket == null || !into.isGpuBacked()) {
      return socket == null ? 0 : socket.read(into, offset, bytes);
    }
    HostBuffer bounce = adapters.bounce(into);
    int piece = socket.read(bounce, 0, (int) Math.min(bytes, bounce.bytes()));
    if (piece > 0) {
      adapters.copyToGpu(into, offset, piece);
    }
    return piece;
  }

  @Override
  public int peek() {
    RdmaStream open = stream();
    return open == null ? -1 : open.peek();
  }

  @Override
  public long peekAddress() {
    return requireNonNull(stream).peekAddress();
  }

  @Override
  public void skip(int bytes) {
    requireNonNull(stream).skip(bytes);
  }

  @Override
  SlotLink carry(FifoSlots slots, boolean sends, StreamSlotLink overStream) {
    return new RdmaSlotLink(this, slots, sends, overStream);
  }

  @Override
  boolean isSocket() {
    return socket != null;
  }

  /** An RDMA stream needs no trailers, since it aligns each chunk itself. */
  @Override
  boolean hasTrailers() {
    return stream == null;
  }

  @Override
  void beginWriting(long bytes) {
    if (stream != null) {
      stream.beginWriting(bytes);
    }
  }

  @Override
  void beginReading(long bytes) {
    if (stream != null) {
      stream.beginReading(bytes);
    }
  }

  private @Nullable RdmaStream stream() {
    RdmaStream resolved = resolvedStream();
    armIfSleeping();
    return resolved;
  }

  /** Returns the RDMA stream, or null if there is none, or none yet. */
  @Nullable RdmaStream resolvedStream() {
    if (stream == null && socket == null) {
      resolveTransport();
    }
    return stream;
  }

  /**
   * Arms the stream at its first use after each preparation for sleep, since only the links that
   * the last poll touches need to wake the rank.
   */
  void armIfSleeping() {
    if (stream != null && sleepCount != sockets.sleepCount()) {
      sleepCount = sockets.sleepCount();
      stream.prepareToSleep();
    }
  }

  private void resolveTransport() {
    stream = adapters.stream(connectionId);
    if (stream != null) {
      logTransport.accept(stream.toString());
    } else if (adapters.fallsBackToTcp(connectionId)) {
      socket = openTcp.get();
    }
  }
}
