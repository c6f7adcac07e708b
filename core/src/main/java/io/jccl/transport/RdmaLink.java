package io.jccl.transport;

import static java.util.Objects.requireNonNull;

import io.jccl.memory.HostBuffer;
import io.jccl.net.ConnectionManager.Line;
import io.jccl.peers.RemotePeers;
import io.jccl.rdma.Adapters;
import io.jccl.rdma.Conduit;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * A link of a rank that has RDMA. It is a {@link Conduit} if the two ends can make one, and else a
 * socket. Nothing moves until that is settled.
 */
final class RdmaLink extends Link {
  private final Adapters adapters;
  private final Sockets sockets;
  private final Line line;
  private final Protocol protocol;
  private final Consumer<String> logWay;
  private @Nullable Conduit conduit;
  private @Nullable Link socket;
  private int sleeps;

  RdmaLink(
      Adapters adapters,
      Sockets sockets,
      RemotePeers remotePeers,
      Line line,
      Protocol protocol,
      Consumer<String> logWay) {
    this.adapters = adapters;
    this.sockets = sockets;
    this.line = line;
    this.protocol = protocol;
    this.logWay = logWay;
    if (line.dialed()) {
      remotePeers.propose(line);
    }
  }

  @Override
  public int write(HostBuffer from, long at, int bytes) {
    Conduit open = conduit();
    if (open != null) {
      return open.write(from, at, bytes, protocol.usesInPlace(from));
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
    if (conduit == null) {
      return socket == null || socket.flush();
    }
    return requireNonNull(conduit()).flush();
  }

  @Override
  public int read(HostBuffer into, long at, int bytes) {
    Conduit open = conduit();
    if (open != null) {
      return open.read(into, at, bytes, protocol.usesInPlace(into));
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
    Conduit open = conduit();
    return open == null ? -1 : open.peek();
  }

  @Override
  public long peeked() {
    return requireNonNull(conduit).peeked();
  }

  @Override
  public void skip(int bytes) {
    requireNonNull(conduit).skip(bytes);
  }

  /** A conduit aligns each chunk by itself. */
  @Override
  boolean hasTrailers() {
    return conduit == null;
  }

  @Override
  void beginWriting(long bytes) {
    if (conduit != null) {
      conduit.beginWriting(bytes);
    }
  }

  @Override
  void beginReading(long bytes) {
    if (conduit != null) {
      conduit.beginReading(bytes);
    }
  }

  /** Only the links that the last poll before a sleep touches need to wake the rank. */
  private @Nullable Conduit conduit() {
    if (conduit == null && socket == null) {
      settle();
    }
    if (conduit != null && sleeps != sockets.sleeps()) {
      sleeps = sockets.sleeps();
      conduit.prepareToSleep();
    }
    return conduit;
  }

  private void settle() {
    conduit = adapters.conduit(line);
    if (conduit != null) {
      logWay.accept(conduit.toString());
    } else if (adapters.fallsBack(line)) {
      logWay.accept(Sockets.WAY);
      socket = sockets.open(line, protocol);
    }
  }
}
