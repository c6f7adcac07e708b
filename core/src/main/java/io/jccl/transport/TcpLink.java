package io.jccl.transport;

import static java.nio.channels.SelectionKey.OP_READ;
import static java.nio.channels.SelectionKey.OP_WRITE;
import static java.util.Objects.requireNonNull;

import io.jccl.memory.ByteBufferView;
import io.jccl.memory.HostBuffer;
import io.jccl.net.Connection;
import io.jccl.net.ConnectionManager.ConnectionId;
import io.jccl.net.ConnectionManager.LinkOwner;
import io.jccl.peers.RemotePeers;
import java.io.EOFException;
import java.io.IOException;
import java.net.InetAddress;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.SocketChannel;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * A link over one TCP socket. Headers and short data pass through a small buffer in each direction,
 * so that they share a system call. Long data moves directly between the kernel and the user's
 * memory or, for a Java array, through the shared {@link TcpSockets#bounce} buffer.
 */
final class TcpLink extends Link {
  private static final int BUFFER_BYTES = 8 << 10;

  /** A proxy reads a message of up to 16 KB with its frame, in one system call. */
  private static final int PROXY_READ_BYTES = 17 << 10;

  /**
   * Copying this much data behind a header costs less than sending the header in its own packet.
   */
  private static final int COALESCE_BYTES = 60 << 10;

  private final TcpSockets sockets;
  private final RemotePeers remotePeers;
  private final ConnectionId connectionId;
  private final ZeroCopyPolicy zeroCopy;
  private final Consumer<InetAddress> onConnected;
  private final IoBuffer out;
  private final IoBuffer in;
  private @Nullable SocketChannel socket;
  private @Nullable SelectionKey key;
  private boolean ended;

  /** The operations on which the socket would have blocked, as {@link SelectionKey} bits. */
  private int blockedOps;

  /** Whether the socket was empty, and reads wait until the selector finds it readable. */
  private boolean awaitsData;

  /**
   * How much to copy for one write. It is small while the socket is full, since the copying of
   * unsent bytes is wasted.
   */
  private int copyLimit = COALESCE_BYTES;

  TcpLink(
      TcpSockets sockets,
      RemotePeers remotePeers,
      ConnectionId connectionId,
      ZeroCopyPolicy zeroCopy,
      Consumer<InetAddress> onConnected) {
    this.sockets = sockets;
    this.remotePeers = remotePeers;
    this.connectionId = connectionId;
    this.zeroCopy = zeroCopy;
    this.onConnected = onConnected;
    out = sockets.newBuffer(BUFFER_BYTES);
    boolean feedsProxy = connectionId.owner() == LinkOwner.PROXY && !connectionId.isOutgoing();
    in = sockets.newBuffer(feedsProxy ? PROXY_READ_BYTES : BUFFER_BYTES);
    if (connectionId.isOutgoing()) {
      remotePeers.connect(connectionId);
    }
  }

  @Override
  public int write(HostBuffer from, long offset, int bytes) {
    if (bytes <= out.room()) {
      out.append(from.memory(), offset, bytes);
      return bytes;
    }
    boolean isZeroCopy = zeroCopy.appliesTo(from);
    if (isZeroCopy && out.isEmpty()) {
      ByteBufferView view = from.acquireView(offset, bytes);
      int sent = send(view.bytes());
      from.releaseView(view);
      return sent;
    }
    int buffered = out.length();
    IoBuffer bounce = sockets.bounce(from.start() + offset - buffered);
    out.copyTo(bounce);
    int maxBytes =
        (isZeroCopy ? Math.min(copyLimit, COALESCE_BYTES) : copyLimit)
            - (int) ((from.start() + offset) % CACHE_LINE_BYTES);
    int piece = Math.min(bytes, Math.min(maxBytes, bounce.room()));

    bounce.append(from.memory(), offset, piece);
    int sent = send(bounce.bytes());
    copyLimit =
        sent < buffered + piece ? BUFFER_BYTES : Math.min(4 * copyLimit, TcpSockets.BOUNCE_BYTES);
    out.drop(Math.min(sent, buffered));
    return Math.max(0, sent - buffered);
  }

  @Override
  public boolean flush() {
    if (!out.isEmpty()) {
      send(out.bytes());
      out.drop(0);
    }
    return out.isEmpty();
  }

  @Override
  public int read(HostBuffer into, long offset, int bytes) {
    if (!in.isEmpty()) {
      return in.take(into.memory(), offset, bytes);
    }
    if (bytes >= BUFFER_BYTES && zeroCopy.appliesTo(into)) {
      ByteBufferView view = into.acquireView(offset, bytes);
      int received = receive(view.bytes());
      into.releaseView(view);
      return received;
    }
    IoBuffer buffer = bytes < BUFFER_BYTES ? in : sockets.bounce(into.start() + offset);
    int start = buffer.bytes().position();
    int wanted = bytes < BUFFER_BYTES ? buffer.room() : Math.min(bytes, buffer.room());
    receive(buffer.bytes().limit(start + wanted));
    buffer.bytes().flip().position(start);
    return buffer.take(into.memory(), offset, bytes);
  }

  @Override
  boolean isSocket() {
    return true;
  }

  private int send(ByteBuffer bytes) {
    SocketChannel open = connected();
    try {
      int sent = open == null ? 0 : open.write(bytes);
      blockedOps |= bytes.hasRemaining() ? OP_WRITE : 0;
      return sent;
    } catch (IOException e) {
      return end(e);
    }
  }

  private int receive(ByteBuffer bytes) {
    SocketChannel open = connected();
    try {
      int received = open == null || awaitsData ? 0 : open.read(bytes);
      blockedOps |= received == 0 ? OP_READ : 0;
      if (received == 0 && open != null && !awaitsData && sockets.selectsReadable()) {
        register(OP_READ);
        awaitsData = true;
      }
      return received < 0 ? end(new EOFException("end of stream")) : received;
    } catch (IOException e) {
      return end(e);
    }
  }

  private @Nullable SocketChannel connected() {
    if (socket == null) {
      socket = remotePeers.takeSocket(connectionId);
      if (socket != null) {
        onConnected.accept(socket.socket().getLocalAddress());
      }
    }
    return ended ? null : socket;
  }

  private int end(IOException cause) {
    ended = true;
    remotePeers.recordLinkLoss(
        connectionId.peer(), requireNonNull(socket).socket().getLocalAddress(), cause);
    return 0;
  }

  void clearBlockedOps() {
    blockedOps = 0;
  }

  /** Makes the selector wake for the operations that have blocked since they were last cleared. */
  void registerBlockedOps() throws IOException {
    register(ended ? 0 : blockedOps);
  }

  private void register(int ops) throws IOException {
    awaitsData &= (ops & OP_READ) != 0;
    if (key != null) {
      key.interestOps(ops);
    } else if (socket != null && ops != 0) {
      key = socket.register(sockets.selector, ops, this);
    }
  }

  void onSelected() {
    awaitsData = false;
  }

  void close() {
    if (socket != null) {
      Connection.closeQuietly(socket);
    }
  }
}
