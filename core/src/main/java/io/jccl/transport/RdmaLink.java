package io.jccl.transport;

import static java.util.Objects.requireNonNull;

import io.jccl.memory.HostBuffer;
import io.jccl.net.ConnectionManager.Line;
import io.jccl.peers.RemotePeers;
import io.jccl.rdma.Adapters;
import io.jccl.rdma.RdmaStream;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The link of a rank that has RDMA ports. It uses an {@link RdmaStream} if the two ends can set one
 * up, and otherwise TCP. No data moves until that is decided.
 */
final class RdmaLink extends Link {
  private final Adapters adapters;
  private final TcpSockets sockets;
  private final Line line;
  private final ZeroCopyPolicy zeroCopy;
  private final Consumer<String> logWay;
  private @Nullable RdmaStream stream;
  private @Nullable Link socket;
  private int sleeps;

  RdmaLink(
      Adapters adapters,
      TcpSockets sockets,
      RemotePeers remotePeers,
      Line line,
      ZeroCopyPolicy zeroCopy,
      Consumer<String> logWay) {
    this.adapters = adapters;
    this.sockets = sockets;
    this.line = line;
    this.zeroCopy = zeroCopy;
    this.logWay = logWay;
    if (line.dialed()) {
      remotePeers.propose(line);
    }
  }

  @Override
  public int write(HostBuffer from, long at, int bytes) {
    RdmaStream open = stream();
    if (open != null) {
      return open.write(from, at, bytes, zeroCopy.usesInPlace(from));
    }
    if (socket == null || !from.isOutOfReach()) {
      return socket == null ? 0 : socket.write(from, at, bytes);
    }
    HostBuffer bounce = adapters.bounce();
    int piece = (int) Math.min(bytes, bounce.bytes());
    adapters.fetch(from, at, piece);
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
  public int read(HostBuffer into, long at, int bytes) {
    RdmaStream open = stream();
    if (open != null) {
      return open.read(into, at, bytes, zeroCopy.usesInPlace(into));
    }
    if (socket == null || !into.isOutOfReach()) {
      return socket == null ? 0 : socket.read(into, at, bytes);
    }
    HostBuffer bounce = adapters.bounce();
    int piece = socket.read(bounce, 0, (int) Math.min(bytes, bounce.bytes()));
    if (piece > 0) {
      adapters.store(into, at, piece);
    }
    return piece;
  }

  @Override
  public int peek() {
    RdmaStream open = stream();
    return open == null ? -1 : open.peek();
  }

  @Override
  public long peeked() {
    return requireNonNull(stream).peeked();
  }

  @Override
  public void skip(int bytes) {
    requireNonNull(stream).skip(bytes);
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

  /**
   * Returns the RDMA stream, or null if there is none. The first use after each preparation for
   * sleep arms the stream, since only the links that the last poll touches need to wake the rank.
   */
  private @Nullable RdmaStream stream() {
    if (stream == null && socket == null) {
      settle();
    }
    if (stream != null && sleeps != sockets.sleeps()) {
      sleeps = sockets.sleeps();
      stream.prepareToSleep();
    }
    return stream;
  }

  private void settle() {
    stream = adapters.stream(line);
    if (stream != null) {
      logWay.accept(stream.toString());
    } else if (adapters.fallsBack(line)) {
      logWay.accept(TcpSockets.WAY);
      socket = sockets.open(line, zeroCopy);
    }
  }
}
