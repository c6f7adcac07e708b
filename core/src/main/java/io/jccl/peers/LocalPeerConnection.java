package io.jccl.peers;

import static java.util.Objects.requireNonNull;

import io.jccl.JcclException;
import io.jccl.memory.Region;
import io.jccl.memory.RegionTable;
import io.jccl.net.FailureMessage;
import io.jccl.net.Frame;
import io.jccl.net.HandshakeChannel;
import io.jccl.os.Errors;
import io.jccl.os.HostInfo;
import io.jccl.os.MemoryFile;
import io.jccl.os.RobustLock;
import io.jccl.os.UnixSocket;
import io.jccl.peers.LocalPeers.PeerState;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.List;
import java.util.Optional;
import java.util.Queue;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Manages the control connection to another process of this machine, and maps the memory that the
 * process shares.
 *
 * <p>A message consists of an opcode and a key. The slabs that hold users' buffers have positive
 * keys, and are unmapped when their owner frees them or leaves. The library's own regions have
 * negative keys, and stay mapped until this rank closes, since it reads them by raw address. A
 * connection that ends without a goodbye means that the peer has died, unless the peer's {@link
 * ProcessLiveness} shows that it has closed.
 */
public final class LocalPeerConnection implements AutoCloseable {
  public static final long SHARED_STATE_KEY = -1;

  private enum ControlOpcode {
    OFFER,
    WITHDRAW,
    GOODBYE,

    /**
     * The sender abandons init. The key is the length of the {@link FailureMessage} that follows.
     */
    FAILURE,

    /** A {@link LocalMessage}. The key is the number of words that follow. */
    LOCAL_MESSAGE
  }

  /** A message that waits to be sent. It owns its local message, but not its region. */
  private record OutgoingMessage(
      ControlOpcode opcode,
      long key,
      @Nullable Region region,
      @Nullable LocalMessage localMessage) {
    OutgoingMessage(ControlOpcode opcode, long key, @Nullable Region region) {
      this(opcode, key, region, null);
    }

    byte[] toBytes() {
      List<Long> words = localMessage == null ? List.of() : localMessage.words();
      ByteBuffer bytes = ByteBuffer.allocate(HEADER_BYTES + Long.BYTES * words.size());
      bytes.put((byte) opcode.ordinal()).putLong(key);
      words.forEach(bytes::putLong);
      return bytes.array();
    }

    @Nullable MemoryFile file() {
      return localMessage != null ? localMessage.file() : region != null ? region.file() : null;
    }

    void discard() {
      if (localMessage != null) {
        localMessage.close();
      }
    }
  }

  private static final int HEADER_BYTES = 1 + Long.BYTES;

  /** The lock that the peer holds while it lives; null until its shared state is mapped. */
  private volatile @Nullable RobustLock lock;

  private final UnixSocket socket;
  private final int pid;
  private final Consumer<LocalMessage> messageHandler;
  private final RegionTable regions = new RegionTable();
  private volatile PeerState peerState = PeerState.ALIVE;
  private volatile @Nullable FailureMessage initFailure;

  /**
   * The messages that did not fit into the socket, as when the peer is stopped. Guarded by this.
   */
  private final Queue<OutgoingMessage> unsent = new ArrayDeque<>();

  private boolean isShutDown; // guarded by this
  private volatile boolean leaving;

  public LocalPeerConnection(UnixSocket socket, Consumer<LocalMessage> messageHandler) {
    this.messageHandler = messageHandler;
    this.socket = socket;
    this.pid = socket.peerPid();
  }

  UnixSocket socket() {
    return socket;
  }

  int pid() {
    return pid;
  }

  PeerState peerState() {
    return peerState;
  }

  /** Returns the exception for this peer, whose rank is {@code rank}, having left during init. */
  public JcclException leftDuringInit(int rank, List<Integer> missing) {
    FailureMessage failure = initFailure;
    return failure != null
        ? failure.exception()
        : Errors.diedDuringInit(rank, HostInfo.describe(rank, pid, HostInfo.name()), missing);
  }

  /** Returns whether the peer on a socket that is still unread has offered its shared state. */
  public static boolean hasOffered(UnixSocket socket) {
    return socket.peek() == ControlOpcode.OFFER.ordinal();
  }

  /** Tells the peer why this rank abandons init, so that both report the same rank as the cause. */
  public static void sendFailure(UnixSocket socket, FailureMessage failure) {
    byte[] body = failure.toBytes();
    ByteBuffer bytes = ByteBuffer.allocate(HEADER_BYTES + body.length);
    bytes.put((byte) ControlOpcode.FAILURE.ordinal()).putLong(body.length).put(body);
    try {
      boolean _ = socket.send(bytes.array(), null);
    } catch (EOFException e) {
      // The peer has already left.
    }
  }

  public @Nullable Region find(long key) {
    return regions.get(key);
  }

  /** Asks the peer to map a region. Like all methods that send, this never blocks. */
  public synchronized void offer(long key, Region region) {
    enqueue(new OutgoingMessage(ControlOpcode.OFFER, key, region));
  }

  /** Asks the peer to unmap a region whose file is about to be closed. */
  synchronized void withdraw(long key) {
    if (!unsent.removeIf(
        outgoing -> outgoing.opcode == ControlOpcode.OFFER && outgoing.key == key)) {
      enqueue(new OutgoingMessage(ControlOpcode.WITHDRAW, key, null));
    }
  }

  /** Sends a local message, and takes ownership of it. */
  synchronized void send(LocalMessage localMessage) {
    enqueue(
        new OutgoingMessage(
            ControlOpcode.LOCAL_MESSAGE, localMessage.words().size(), null, localMessage));
  }

  synchronized void sendGoodbye() {
    enqueue(new OutgoingMessage(ControlOpcode.GOODBYE, 0, null));
  }

  /** Sends as many queued messages as fit into the socket. Returns whether none is left. */
  synchronized boolean flush() {
    try {
      for (OutgoingMessage next;
          !isShutDown && (next = unsent.peek()) != null;
          unsent.remove().discard()) {
        if (!socket.send(next.toBytes(), next.file())) {
          return false;
        }
      }
    } catch (EOFException e) {
      isShutDown = true; // the reader finds out whether the peer closed or died
    }
    unsent.forEach(OutgoingMessage::discard);
    unsent.clear();
    return true;
  }

  /** Shuts the connection down, which wakes the thread that waits to read it. */
  synchronized void shutDown() {
    leaving = true;
    isShutDown = true;
    flush();
    socket.shutDown();
  }

  /** Shuts the connection down if the peer has died. Messages that it has sent stay readable. */
  void checkAlive() {
    if (lock != null && lock.isInUse()) {
      checkLock();
    } else if (socket.hasPeerEnded()) {
      socket.shutDown();
    }
  }

  /** Like {@link #checkAlive}, but makes no system call while the peer lives. */
  void checkLock() {
    if (lock != null && peerState == PeerState.ALIVE && lock.isAbandoned()) {
      socket.shutDown();
    }
  }

  private @Nullable ProcessLiveness liveness() {
    Region stateRegion = find(SHARED_STATE_KEY);
    return stateRegion == null ? null : ProcessLiveness.atEndOf(stateRegion);
  }

  /**
   * Handles all messages that have arrived. Only one thread at a time may call this. If it throws,
   * it has consumed the whole message that it could not handle.
   */
  public void read() {
    try {
      UnixSocket.SocketMessage message;
      while (peerState == PeerState.ALIVE && (message = socket.receive(HEADER_BYTES)) != null) {
        try (MemoryFile _ = message.file()) {
          ByteBuffer fields = ByteBuffer.wrap(message.bytes());
          handleMessage(ControlOpcode.values()[fields.get()], fields.getLong(), message);
        }
      }
    } catch (IOException e) {
      ProcessLiveness liveness = liveness();
      boolean closed = leaving || (liveness != null && liveness.hasClosed());
      markDeparted(closed ? PeerState.CLOSED : PeerState.DEAD);
    }
  }

  private void handleMessage(ControlOpcode opcode, long key, UnixSocket.SocketMessage message)
      throws IOException {
    MemoryFile file = message.file();
    if (opcode == ControlOpcode.OFFER) {
      message.checkFile();
      Region region = Region.mapping(requireNonNull(file));
      if (key == SHARED_STATE_KEY) {
        lock = ProcessLiveness.atEndOf(region).lock();
      }
      regions.put(key, region);
    } else if (opcode == ControlOpcode.WITHDRAW) {
      Optional.ofNullable(regions.remove(key)).ifPresent(Region::close);
    } else if (opcode == ControlOpcode.GOODBYE) {
      markDeparted(PeerState.CLOSED);
    } else if (opcode == ControlOpcode.FAILURE) {
      byte[] body =
          HandshakeChannel.of(socket).receive(Math.clamp(key, 1, FailureMessage.MAX_BYTES));
      initFailure = body == null ? null : FailureMessage.readFrom(Frame.fieldsOf(body));
      markDeparted(PeerState.CLOSED);
    } else if (opcode == ControlOpcode.LOCAL_MESSAGE) {
      List<Long> words = readWords(key);
      message.checkFile();
      messageHandler.accept(new LocalMessage(words, file == null ? null : file.duplicate()));
    }
  }

  /**
   * Reads a local message's words. They were sent in one write with the header, so they have
   * arrived.
   */
  private List<Long> readWords(long announced) throws IOException {
    int count = Math.clamp(announced, 1, LocalMessage.MAX_WORDS);
    byte[] body = HandshakeChannel.of(socket).receive(Long.BYTES * count);
    if (body == null) {
      throw new EOFException();
    }
    return Stream.generate(ByteBuffer.wrap(body)::getLong).limit(count).toList();
  }

  private void markDeparted(PeerState state) {
    peerState = state; // set first: a reader checks it when a region vanishes
    regions.removeFrom(1).forEach(Region::close);
  }

  private void enqueue(OutgoingMessage outgoing) {
    unsent.add(outgoing);
    flush();
  }

  @Override
  public void close() {
    socket.close();
    regions.removeAll().forEach(Region::close);
  }
}
