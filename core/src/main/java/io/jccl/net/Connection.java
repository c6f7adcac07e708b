package io.jccl.net;

import static java.nio.channels.SelectionKey.OP_CONNECT;
import static java.nio.channels.SelectionKey.OP_READ;
import static java.nio.channels.SelectionKey.OP_WRITE;

import io.jccl.JcclException;
import io.jccl.os.Errors;
import java.io.Closeable;
import java.io.EOFException;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.StandardSocketOptions;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.util.ArrayDeque;
import java.util.Queue;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * A non-blocking TCP connection that carries a handshake and then {@link Frame}s. Only one thread
 * at a time may use it.
 */
public final class Connection implements HandshakeChannel, AutoCloseable {
  public static final String HUNG_UP = "it hung up";

  /** The error texts of a time-out. Linux reports the last ICMP error instead, if there was one. */
  private static final Pattern TIMEOUT_ERRORS =
      Pattern.compile("timed out|No route|unreachable|refused");

  private final SocketChannel channel;
  private final Queue<ByteBuffer> unsent = new ArrayDeque<>();
  private @Nullable ByteBuffer partialRead;
  private Frame.@Nullable FrameHeader header;
  private @Nullable SelectionKey key;
  private @Nullable IOException writeError;

  Connection(SocketChannel channel) throws IOException {
    this.channel = channel;
    try {
      KeepAlive.enable(channel);
      channel.configureBlocking(false);
      channel.setOption(StandardSocketOptions.TCP_NODELAY, true);
    } catch (IOException e) {
      close();
      throw e;
    }
  }

  /**
   * Starts to connect.
   *
   * @throws JcclException if this process cannot open another socket
   */
  static Connection to(InetSocketAddress address) throws IOException {
    Connection connection = new Connection(openSocket());
    try {
      connection.channel.connect(address);
      return connection;
    } catch (IOException | IllegalArgumentException e) {
      connection.close();
      throw e instanceof IOException known ? known : new IOException("this machine has no IPv6", e);
    }
  }

  private static SocketChannel openSocket() {
    try {
      return SocketChannel.open();
    } catch (IOException e) {
      throw Errors.system("connect to another rank", e);
    }
  }

  boolean finishConnect() throws IOException {
    boolean connected = channel.finishConnect();
    updateInterest();
    return connected;
  }

  /** Registers with a selector, whose thread runs {@code handler} whenever the socket is ready. */
  public void register(Selector selector, Runnable handler) throws IOException {
    key = channel.register(selector, 0, handler);
    updateInterest();
  }

  /** Deregisters the socket and returns it, for use as a data connection. */
  public SocketChannel detach() {
    if (key != null) {
      key.cancel();
    }
    return channel;
  }

  /** Returns the local address. */
  public InetAddress localAddress() {
    return channel.socket().getLocalAddress();
  }

  @Override
  public void send(byte[] bytes) {
    unsent.add(ByteBuffer.wrap(bytes));
    flush();
  }

  public void post(Frame frame) {
    send(frame.encoded());
  }

  /** Sends as many queued bytes as fit into the socket. Returns whether none is left. */
  public boolean flush() {
    try {
      for (ByteBuffer next; (next = unsent.peek()) != null; unsent.remove()) {
        channel.write(next);
        if (next.hasRemaining()) {
          break;
        }
      }
    } catch (IOException e) {
      unsent.clear();
      writeError = e; // the reader reports the end, after what the peer sent before it
    }
    updateInterest();
    return unsent.isEmpty();
  }

  @Override
  public byte @Nullable [] receive(int length) throws IOException {
    ByteBuffer bytes = partialRead != null ? partialRead : ByteBuffer.allocate(length);
    if (length > 0 && channel.read(bytes) < 0) {
      throw new EOFException(HUNG_UP);
    }
    partialRead = bytes.hasRemaining() ? bytes : null;
    return bytes.hasRemaining() ? null : bytes.array();
  }

  /** Returns the next frame, or null if it is incomplete. Throws if the connection has ended. */
  public @Nullable Frame next() throws IOException {
    if (header == null) {
      byte[] bytes = receive(Frame.FrameHeader.BYTES);
      if (bytes == null) {
        return null;
      }
      header = Frame.FrameHeader.of(bytes);
    }
    byte[] body = receive(header.length());
    if (body == null) {
      return null;
    }
    Frame frame = new Frame(header.kind(), body);
    header = null;
    return frame;
  }

  /**
   * Returns whether a read failed because the local kernel timed out, and not because the peer's
   * kernel closed the connection. Linux reports a time-out once, to either a reader or a writer,
   * and Java exposes only the error's text.
   */
  public boolean hasTimedOut(IOException readError) {
    return isTimeout(readError) || (writeError != null && isTimeout(writeError));
  }

  /** Returns whether an established connection has ended because its other end fell silent. */
  public static boolean isTimeout(IOException error) {
    return TIMEOUT_ERRORS.matcher(String.valueOf(error.getMessage())).find();
  }

  private void updateInterest() {
    if (key != null && key.isValid()) {
      int writing = unsent.isEmpty() ? 0 : OP_WRITE;
      key.interestOps(channel.isConnectionPending() ? OP_CONNECT : OP_READ | writing);
    }
  }

  @Override
  public void close() {
    closeQuietly(channel);
  }

  /** Closes a socket or selector and ignores errors, since the descriptor is released anyway. */
  @SuppressWarnings("EmptyCatch")
  public static void closeQuietly(Closeable resource) {
    try {
      resource.close();
    } catch (IOException ignored) {
    }
  }
}
