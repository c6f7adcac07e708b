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
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A TCP connection that never waits, for a handshake and then {@link Frame}s. One thread a time.
 */
public final class Connection implements HandshakeChannel, AutoCloseable {
  public static final String HUNG_UP = "it hung up";

  /** A connection that times out reports the last ICMP error, if there was one. */
  private static final Pattern GIVEN_UP = Pattern.compile("timed out|No route|unreachable|refused");

  private final SocketChannel channel;
  private final Queue<ByteBuffer> unsent = new ArrayDeque<>();
  private @Nullable ByteBuffer unfinished;
  private Frame.@Nullable Head head;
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
   * @throws JcclException if this process cannot have another socket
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

  /** Has the selector's thread run {@code serve} whenever there is something to do here. */
  public void watch(Selector selector, Runnable serve) throws IOException {
    key = channel.register(selector, 0, serve);
    updateInterest();
  }

  /** Hands the socket over to carry data. */
  public SocketChannel detach() {
    if (key != null) {
      key.cancel();
    }
    return channel;
  }

  /** This end's address. */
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

  /** Sends what there is room for. Returns whether that was everything. */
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
      writeError = e; // reading finds out how it ended, after what the peer said before
    }
    updateInterest();
    return unsent.isEmpty();
  }

  @Override
  public byte @Nullable [] receive(int length) throws IOException {
    ByteBuffer bytes = unfinished != null ? unfinished : ByteBuffer.allocate(length);
    if (length > 0 && channel.read(bytes) < 0) {
      throw new EOFException(HUNG_UP);
    }
    unfinished = bytes.hasRemaining() ? bytes : null;
    return bytes.hasRemaining() ? null : bytes.array();
  }

  /** The next frame, or null if it has not all come. Throws if the connection has ended. */
  public @Nullable Frame next() throws IOException {
    if (head == null) {
      byte[] bytes = receive(Frame.Head.BYTES);
      if (bytes == null) {
        return null;
      }
      head = Frame.Head.of(bytes);
    }
    byte[] body = receive(head.length());
    if (body == null) {
      return null;
    }
    Frame frame = new Frame(head.kind(), body);
    head = null;
    return frame;
  }

  /**
   * Whether reading has ended because this machine's kernel gave up, and not because the other's
   * said so. Linux tells that once, to the reader or to a writer, and Java passes on only its
   * words.
   */
  public boolean hasTimedOut(IOException readError) {
    return Stream.of(readError, writeError)
        .anyMatch(e -> e != null && GIVEN_UP.matcher(String.valueOf(e.getMessage())).find());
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

  /** Closes a socket or a selector, whose descriptor is gone even if that reports an error. */
  @SuppressWarnings("EmptyCatch")
  public static void closeQuietly(Closeable resource) {
    try {
      resource.close();
    } catch (IOException ignored) {
    }
  }
}
