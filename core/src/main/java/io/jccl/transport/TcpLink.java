package io.jccl.transport;

import static java.nio.channels.SelectionKey.OP_READ;
import static java.nio.channels.SelectionKey.OP_WRITE;

import io.jccl.memory.ByteBufferView;
import io.jccl.memory.HostBuffer;
import io.jccl.net.Connection;
import io.jccl.net.ConnectionManager.Line;
import io.jccl.peers.RemotePeers;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import org.jspecify.annotations.Nullable;

/**
 * A link over one TCP socket. Headers and short data pass through a small buffer in each direction,
 * so that they share a system call. Long data moves directly between the kernel and the user's
 * memory or, for a Java array, through the shared {@link TcpSockets#bounce} buffer.
 */
final class TcpLink extends Link {
  private static final int BUFFER_BYTES = 8 << 10;

  /**
   * Copying this much data behind a header costs less than sending the header in its own packet.
   */
  private static final int COMPANY_BYTES = 60 << 10;

  private final TcpSockets sockets;
  private final RemotePeers remotePeers;
  private final Line line;
  private final ZeroCopyPolicy zeroCopy;
  private final IoBuffer out;
  private final IoBuffer in;
  private @Nullable SocketChannel socket;
  private @Nullable SelectionKey key;
  private boolean ended;

  /** The operations on which the socket would have blocked, as {@link SelectionKey} bits. */
  private int lacking;

  /**
   * How much to copy for one write. It is small while the socket is full, since the copying of
   * unsent bytes is wasted.
   */
  private int appetite = COMPANY_BYTES;

  TcpLink(TcpSockets sockets, RemotePeers remotePeers, Line line, ZeroCopyPolicy zeroCopy) {
    this.sockets = sockets;
    this.remotePeers = remotePeers;
    this.line = line;
    this.zeroCopy = zeroCopy;
    out = sockets.newPad(BUFFER_BYTES);
    in = sockets.newPad(BUFFER_BYTES);
    if (line.dialed()) {
      remotePeers.dial(line);
    }
  }

  @Override
  public int write(HostBuffer from, long at, int bytes) {
    if (bytes <= out.room()) {
      out.append(from.memory(), at, bytes);
      return bytes;
    }
    boolean inPlace = zeroCopy.usesInPlace(from);
    if (inPlace && out.isEmpty()) {
      ByteBufferView view = from.takeWindow(at, bytes);
      int sent = send(view.bytes());
      from.keepWindow(view);
      return sent;
    }
    int held = out.length();
    IoBuffer bounce = sockets.bounce(from.start() + at - held);
    out.copyTo(bounce);
    int most =
        (inPlace ? Math.min(appetite, COMPANY_BYTES) : appetite)
            - (int) ((from.start() + at) % LINE_BYTES);
    int piece = Math.min(bytes, Math.min(most, bounce.room()));

    bounce.append(from.memory(), at, piece);
    int sent = send(bounce.bytes());
    appetite = sent < held + piece ? BUFFER_BYTES : Math.min(4 * appetite, TcpSockets.BOUNCE_BYTES);
    out.drop(Math.min(sent, held));
    return Math.max(0, sent - held);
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
  public int read(HostBuffer into, long at, int bytes) {
    if (!in.isEmpty()) {
      return in.take(into.memory(), at, bytes);
    }
    if (bytes >= BUFFER_BYTES && zeroCopy.usesInPlace(into)) {
      ByteBufferView view = into.takeWindow(at, bytes);
      int received = receive(view.bytes());
      into.keepWindow(view);
      return received;
    }
    IoBuffer buffer = bytes < BUFFER_BYTES ? in : sockets.bounce(into.start() + at);
    int start = buffer.bytes().position();
    receive(buffer.bytes().limit(start + Math.clamp(bytes, BUFFER_BYTES, buffer.room())));
    buffer.bytes().flip().position(start);
    return buffer.take(into.memory(), at, bytes);
  }

  private int send(ByteBuffer bytes) {
    SocketChannel open = connected();
    try {
      int sent = open == null ? 0 : open.write(bytes);
      lacking |= bytes.hasRemaining() ? OP_WRITE : 0;
      return sent;
    } catch (IOException e) {
      return end(e);
    }
  }

  private int receive(ByteBuffer bytes) {
    SocketChannel open = connected();
    try {
      int received = open == null ? 0 : open.read(bytes);
      lacking |= received == 0 ? OP_READ : 0;
      return received < 0 ? end(new EOFException("end of stream")) : received;
    } catch (IOException e) {
      return end(e);
    }
  }

  private @Nullable SocketChannel connected() {
    if (socket == null) {
      socket = remotePeers.take(line);
    }
    return ended ? null : socket;
  }

  private int end(IOException cause) {
    ended = true;
    remotePeers.lose(
        line.peer(), "has closed its communicator or died (" + cause.getMessage() + ")");
    return 0;
  }

  void forgetLack() {
    lacking = 0;
  }

  /** Makes the selector wake for the operations that have blocked since they were last cleared. */
  void watchLack(Selector selector) throws IOException {
    int wanted = ended ? 0 : lacking;
    if (key != null) {
      key.interestOps(wanted);
    } else if (socket != null && wanted != 0) {
      key = socket.register(selector, wanted);
    }
  }

  void close() {
    if (socket != null) {
      Connection.closeQuietly(socket);
    }
  }
}
