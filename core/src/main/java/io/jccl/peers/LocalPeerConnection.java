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
import io.jccl.peers.LocalPeers.Presence;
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
  public static final long BOARD_KEY = -1;

  private enum Verb {
    OFFER,
    WITHDRAW,
    GOODBYE,

    /**
     * The sender abandons init. The key is the length of the {@link FailureMessage} that follows.
     */
    EXCUSE,

    /** A {@link LocalMessage}. The key is the number of words that follow. */
    PARCEL
  }

  /** A message that waits to be sent. It owns its local message, but not its region. */
  private record Letter(
      Verb verb, long key, @Nullable Region region, @Nullable LocalMessage parcel) {
    Letter(Verb verb, long key, @Nullable Region region) {
      this(verb, key, region, null);
    }

    byte[] toBytes() {
      List<Long> words = parcel == null ? List.of() : parcel.words();
      ByteBuffer bytes = ByteBuffer.allocate(MESSAGE_BYTES + Long.BYTES * words.size());
      bytes.put((byte) verb.ordinal()).putLong(key);
      words.forEach(bytes::putLong);
      return bytes.array();
    }

    @Nullable MemoryFile file() {
      return parcel != null ? parcel.file() : region != null ? region.file() : null;
    }

    void discard() {
      if (parcel != null) {
        parcel.close();
      }
    }
  }

  private static final int MESSAGE_BYTES = 1 + Long.BYTES;

  private final UnixSocket socket;
  private final int pid;
  private final Consumer<LocalMessage> mailbox;
  private final RegionTable regions = new RegionTable();
  private volatile Presence presence = Presence.HERE;
  private volatile @Nullable FailureMessage excuse;

  /**
   * The messages that did not fit into the socket, as when the peer is stopped. Guarded by this.
   */
  private final Queue<Letter> unsent = new ArrayDeque<>();

  private boolean hungUp; // guarded by this
  private volatile boolean leaving;

  public LocalPeerConnection(UnixSocket socket, Consumer<LocalMessage> mailbox) {
    this.mailbox = mailbox;
    this.socket = socket;
    this.pid = socket.peerPid();
  }

  UnixSocket socket() {
    return socket;
  }

  int pid() {
    return pid;
  }

  Presence presence() {
    return presence;
  }

  /** Returns the exception for this peer, whose rank is {@code rank}, having left during init. */
  public JcclException leftDuringInit(int rank, List<Integer> missing) {
    FailureMessage why = excuse;
    return why != null
        ? why.exception()
        : Errors.diedDuringInit(rank, HostInfo.describe(rank, pid, HostInfo.name()), missing);
  }

  /** Returns whether the peer on a socket that is still unread has offered its shared state. */
  public static boolean hasOffered(UnixSocket socket) {
    return socket.peek() == Verb.OFFER.ordinal();
  }

  /** Tells the peer why this rank abandons init, so that both report the same rank as the cause. */
  public static void sendExcuse(UnixSocket socket, FailureMessage why) {
    byte[] body = why.toBytes();
    ByteBuffer bytes = ByteBuffer.allocate(MESSAGE_BYTES + body.length);
    bytes.put((byte) Verb.EXCUSE.ordinal()).putLong(body.length).put(body);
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
    post(new Letter(Verb.OFFER, key, region));
  }

  /** Asks the peer to unmap a region whose file is about to be closed. */
  synchronized void withdraw(long key) {
    if (!unsent.removeIf(letter -> letter.verb == Verb.OFFER && letter.key == key)) {
      post(new Letter(Verb.WITHDRAW, key, null));
    }
  }

  /** Sends a local message, and takes ownership of it. */
  synchronized void send(LocalMessage parcel) {
    post(new Letter(Verb.PARCEL, parcel.words().size(), null, parcel));
  }

  synchronized void sayGoodbye() {
    post(new Letter(Verb.GOODBYE, 0, null));
  }

  /** Sends as many queued messages as fit into the socket. Returns whether none is left. */
  synchronized boolean flush() {
    try {
      for (Letter next; !hungUp && (next = unsent.peek()) != null; unsent.remove().discard()) {
        if (!socket.send(next.toBytes(), next.file())) {
          return false;
        }
      }
    } catch (EOFException e) {
      hungUp = true; // the reader finds out whether the peer closed or died
    }
    unsent.forEach(Letter::discard);
    unsent.clear();
    return true;
  }

  /** Shuts the connection down, which wakes the thread that waits to read it. */
  synchronized void hangUp() {
    leaving = true;
    hungUp = true;
    flush();
    socket.shutDown();
  }

  /** Shuts the connection down if the peer has died. Messages that it has sent stay readable. */
  void checkAlive() {
    ProcessLiveness liveness = liveness();
    RobustLock lock = liveness == null ? null : liveness.lock();
    if ((lock != null && lock.isInUse()) ? lock.isAbandoned() : socket.hasPeerEnded()) {
      socket.shutDown();
    }
  }

  private @Nullable ProcessLiveness liveness() {
    Region board = find(BOARD_KEY);
    return board == null ? null : ProcessLiveness.atEndOf(board);
  }

  /**
   * Handles all messages that have arrived. Only one thread at a time may call this. If it throws,
   * it has consumed the whole message that it could not handle.
   */
  public void read() {
    try {
      UnixSocket.Message message;
      while (presence == Presence.HERE && (message = socket.receive(MESSAGE_BYTES)) != null) {
        try (MemoryFile _ = message.file()) {
          ByteBuffer fields = ByteBuffer.wrap(message.bytes());
          obey(Verb.values()[fields.get()], fields.getLong(), message);
        }
      }
    } catch (IOException e) {
      ProcessLiveness liveness = liveness();
      boolean closed = leaving || (liveness != null && liveness.hasClosed());
      depart(closed ? Presence.CLOSED : Presence.DEAD);
    }
  }

  private void obey(Verb verb, long key, UnixSocket.Message message) throws IOException {
    MemoryFile file = message.file();
    if (verb == Verb.OFFER) {
      message.checkFile();
      regions.put(key, Region.mapping(requireNonNull(file)));
    } else if (verb == Verb.WITHDRAW) {
      Optional.ofNullable(regions.remove(key)).ifPresent(Region::close);
    } else if (verb == Verb.GOODBYE) {
      depart(Presence.CLOSED);
    } else if (verb == Verb.EXCUSE) {
      byte[] body =
          HandshakeChannel.of(socket).receive(Math.clamp(key, 1, FailureMessage.MOST_BYTES));
      excuse = body == null ? null : FailureMessage.readFrom(Frame.fieldsOf(body));
      depart(Presence.CLOSED);
    } else if (verb == Verb.PARCEL) {
      List<Long> words = readWords(key);
      message.checkFile();
      mailbox.accept(new LocalMessage(words, file == null ? null : file.duplicate()));
    }
  }

  /**
   * Reads a local message's words. They were sent in one write with the header, so they have
   * arrived.
   */
  private List<Long> readWords(long announced) throws IOException {
    int count = Math.clamp(announced, 1, LocalMessage.MOST_WORDS);
    byte[] body = HandshakeChannel.of(socket).receive(Long.BYTES * count);
    if (body == null) {
      throw new EOFException();
    }
    return Stream.generate(ByteBuffer.wrap(body)::getLong).limit(count).toList();
  }

  private void depart(Presence how) {
    presence = how; // set first: a reader checks it when a region vanishes
    regions.removeFrom(1).forEach(Region::close);
  }

  private void post(Letter letter) {
    unsent.add(letter);
    flush();
  }

  @Override
  public void close() {
    socket.close();
    regions.removeAll().forEach(Region::close);
  }
}
