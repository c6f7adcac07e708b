package io.jccl.os;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;
import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.EOFException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A non-blocking Unix stream socket with an abstract name, which leaves nothing in the file system.
 * It carries short messages of a known length, each with at most one {@link MemoryFile}. The JDK's
 * Unix sockets support neither abstract names nor passing descriptors.
 */
public final class UnixSocket implements AutoCloseable {
  /**
   * A message, and the file that came with it, which the receiver must close.
   *
   * @param lostFile whether the kernel dropped the file, since this process had no descriptor free
   */
  @SuppressWarnings("ArrayRecordComponent")
  public record SocketMessage(byte[] bytes, @Nullable MemoryFile file, boolean lostFile) {
    /** Throws if the file was lost. */
    public void checkFile() {
      if (lostFile) {
        throw Libc.RECVMSG.failure(-Libc.EMFILE, "take a peer's shared memory");
      }
    }
  }

  private static final short AF_UNIX = 1;
  private static final int SOCK_STREAM = 1;
  private static final int NONBLOCK_CLOEXEC = 0x800 | 0x80000;
  private static final int SOL_SOCKET = 1;
  private static final int SO_PEERCRED = 17;
  private static final int SO_PEERPIDFD = 77;
  private static final int SYS_PIDFD_OPEN = 434;
  private static final int SCM_RIGHTS = 1;
  private static final int MSG_PEEK = 2;
  private static final int MSG_CTRUNC = 8;
  private static final int MSG_NOSIGNAL = 0x4000;
  private static final int MSG_CMSG_CLOEXEC = 0x40000000;
  private static final int SHUT_RDWR = 2;
  private static final short POLLIN = 1;
  private static final short POLLRDHUP = 0x2000;

  // The layout of struct msghdr, which is followed here by one iovec and one cmsghdr.
  private static final int IOV = 16;
  private static final int IOV_COUNT = 24;
  private static final int CONTROL = 32;
  private static final int CONTROL_BYTES = 40;
  private static final int FLAGS = 48;
  private static final int IOVEC = 56;
  private static final int CMSG = 72;
  private static final int CMSG_LEN = 20;
  private static final int CMSG_SPACE = 24;

  private final int descriptor;

  private UnixSocket(long descriptor) {
    this.descriptor = (int) descriptor;
  }

  /** Returns a listening socket, or null if the name is taken. */
  public static @Nullable UnixSocket listen(String name, int backlog) {
    UnixSocket socket = open();
    long result = socket.callWithName(Libc.BIND, name);
    if (result == 0) {
      result = Libc.LISTEN.call(socket.descriptor, backlog, 0);
    }
    return socket.unlessFailed(Libc.BIND, result, result == -Libc.EADDRINUSE);
  }

  /** Returns a connection, or null if nobody listens yet or the listener's backlog is full. */
  public static @Nullable UnixSocket connect(String name) {
    UnixSocket socket = open();
    long result = socket.callWithName(Libc.CONNECT, name);
    boolean shouldRetry = result == -Libc.ECONNREFUSED || result == -Libc.EAGAIN;
    return socket.unlessFailed(Libc.CONNECT, result, shouldRetry);
  }

  /** Returns the next connection to this listener, or null if none is pending. */
  public @Nullable UnixSocket accept() {
    long result = Libc.ACCEPT4.call(descriptor, 0, 0, NONBLOCK_CLOEXEC, 0, 0);
    return result == -Libc.EAGAIN
        ? null
        : new UnixSocket(Libc.ACCEPT4.orThrow(result, "accept a connection"));
  }

  /**
   * Sends a message, which must be short enough for one write. Returns false if there is no room.
   */
  public boolean send(byte[] bytes, @Nullable MemoryFile file) throws EOFException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment header = header(arena, arena.allocateFrom(JAVA_BYTE, bytes), file != null);
      if (file != null) {
        header.set(JAVA_LONG, CMSG, CMSG_LEN);
        header.set(JAVA_INT, CMSG + 8, SOL_SOCKET);
        header.set(JAVA_INT, CMSG + 12, SCM_RIGHTS);
        header.set(JAVA_INT, CMSG + 16, file.descriptor);
      }
      long sent = Libc.SENDMSG.call(descriptor, header.address(), MSG_NOSIGNAL);
      if (sent == -Libc.EPIPE || sent == -Libc.ECONNRESET) {
        throw new EOFException();
      }
      // Linux also limits the descriptors in flight. A retry succeeds after the receiver's read.
      return sent != -Libc.EAGAIN
          && sent != -Libc.ETOOMANYREFS
          && Libc.SENDMSG.orThrow(sent, "write to a peer") > 0;
    }
  }

  /**
   * Returns the next message, or null if none has arrived.
   *
   * @throws EOFException if the peer has closed the connection, or sent less than a message
   */
  public @Nullable SocketMessage receive(int length) throws EOFException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment data = arena.allocate(length);
      MemorySegment header = header(arena, data, true);
      long received = Libc.RECVMSG.call(descriptor, header.address(), MSG_CMSG_CLOEXEC);
      if (received == -Libc.EAGAIN) {
        return null;
      }
      if (received < 0 && received != -Libc.ECONNRESET) {
        // Such an error does not mean that the peer has left.
        throw Libc.RECVMSG.failure(received, "read from a peer");
      }
      boolean hasFile = received > 0 && header.get(JAVA_LONG, CONTROL_BYTES) >= CMSG_LEN;
      MemoryFile file = hasFile ? new MemoryFile(header.get(JAVA_INT, CMSG + 16)) : null;
      if (received != length) {
        if (file != null) {
          file.close();
        }
        throw new EOFException();
      }
      boolean lostFile = !hasFile && (header.get(JAVA_INT, FLAGS) & MSG_CTRUNC) != 0;
      return new SocketMessage(data.toArray(JAVA_BYTE), file, lostFile);
    }
  }

  /** Returns the next byte without consuming it, or -1 if there is none. */
  public int peek() {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment data = arena.allocate(1);
      long received = Libc.RECVMSG.call(descriptor, header(arena, data, false).address(), MSG_PEEK);
      return received == 1 ? Byte.toUnsignedInt(data.get(JAVA_BYTE, 0)) : -1;
    }
  }

  /** Returns the peer's pid in this process's pid namespace, or 0 if the peer is outside it. */
  public int peerPid() {
    return peerCredential(0);
  }

  /**
   * Returns whether the process that created the other end is known to have ended, even if its
   * forked children keep the connection open. Returns false if the kernel cannot tell. No
   * descriptor stays open.
   */
  public boolean hasPeerEnded() {
    int pid = peerPid();
    long pidfd = pid > 0 ? Libc.SYSCALL.call(SYS_PIDFD_OPEN, pid, 0) : peerPidfd();
    if (pidfd < 0) {
      // Without pidfds, a death shows only once the parent has reaped the process.
      return pid > 0 ? Libc.KILL.call(pid, 0, 0) == -Libc.ESRCH : pidfd == -Libc.ESRCH;
    }
    try (UnixSocket process = new UnixSocket(pidfd)) {
      return !awaitReadable(List.of(process), 0).isEmpty();
    }
  }

  /** Returns a pidfd for a peer in another pid namespace, which needs Linux 6.5, or minus errno. */
  private long peerPidfd() {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment pidfd = arena.allocate(JAVA_INT);
      long length = arena.allocateFrom(JAVA_INT, Integer.BYTES).address();
      long result =
          Libc.GETSOCKOPT.call(descriptor, SOL_SOCKET, SO_PEERPIDFD, pidfd.address(), length, 0);
      return result < 0 ? result : pidfd.get(JAVA_INT, 0);
    }
  }

  /** Returns whether the peer runs as the same user as this process. */
  public boolean isOfThisUser() {
    return peerCredential(1) == HostInfo.user();
  }

  /** Returns a field of the peer's {@code struct ucred}. */
  private int peerCredential(int index) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment credentials = arena.allocate(JAVA_INT, 3);
      long length = arena.allocateFrom(JAVA_INT, 12).address();
      long result =
          Libc.GETSOCKOPT.call(
              descriptor, SOL_SOCKET, SO_PEERCRED, credentials.address(), length, 0);
      Libc.GETSOCKOPT.orThrow(result, "read a peer's credentials");
      return credentials.getAtIndex(JAVA_INT, index);
    }
  }

  /** Returns the sockets that are readable or have ended, waiting up to {@code millis} for one. */
  public static List<UnixSocket> awaitReadable(List<UnixSocket> sockets, int millis) {
    return await(sockets, POLLIN, millis);
  }

  /** Returns the sockets whose peer has closed, even if messages remain to be read. */
  public static List<UnixSocket> hungUp(List<UnixSocket> sockets) {
    return await(sockets, POLLRDHUP, 0);
  }

  /** Shuts the connection down, which wakes any thread that polls it, but keeps the descriptor. */
  public void shutDown() {
    Libc.SHUTDOWN.call(descriptor, SHUT_RDWR, 0);
  }

  @Override
  public void close() {
    Libc.CLOSE.call(descriptor);
  }

  private static UnixSocket open() {
    long result = Libc.SOCKET.call(AF_UNIX, SOCK_STREAM | NONBLOCK_CLOEXEC, 0);
    return new UnixSocket(Libc.SOCKET.orThrow(result, "open a socket"));
  }

  private long callWithName(Libc function, String name) {
    try (Arena arena = Arena.ofConfined()) {
      byte[] path = ("\0" + name).getBytes(US_ASCII);
      MemorySegment address = arena.allocate(2L + path.length, 2);
      address.set(JAVA_SHORT, 0, AF_UNIX);
      MemorySegment.copy(path, 0, address, JAVA_BYTE, 2, path.length);
      return function.call(descriptor, address.address(), address.byteSize());
    }
  }

  private @Nullable UnixSocket unlessFailed(Libc function, long result, boolean expected) {
    if (result == 0) {
      return this;
    }
    close();
    if (expected) {
      return null;
    }
    throw function.failure(result, "open a Unix socket to the local ranks");
  }

  private static MemorySegment header(Arena arena, MemorySegment data, boolean withControl) {
    MemorySegment header = arena.allocate(CMSG + CMSG_SPACE, 8);
    header.set(JAVA_LONG, IOV, header.address() + IOVEC);
    header.set(JAVA_LONG, IOV_COUNT, 1);
    header.set(JAVA_LONG, IOVEC, data.address());
    header.set(JAVA_LONG, IOVEC + 8, data.byteSize());
    if (withControl) {
      header.set(JAVA_LONG, CONTROL, header.address() + CMSG);
      header.set(JAVA_LONG, CONTROL_BYTES, CMSG_LEN); // room for exactly one descriptor
    }
    return header;
  }

  private static List<UnixSocket> await(List<UnixSocket> sockets, short event, int millis) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment polls = arena.allocate(JAVA_LONG, sockets.size()); // struct pollfd[]
      for (int i = 0; i < sockets.size(); i++) {
        polls.set(JAVA_INT, 8L * i, sockets.get(i).descriptor);
        polls.set(JAVA_SHORT, 8L * i + 4, event);
      }
      Libc.POLL.orThrow(Libc.POLL.call(polls.address(), sockets.size(), millis), "wait for peers");
      List<UnixSocket> ready = new ArrayList<>();
      for (int i = 0; i < sockets.size(); i++) {
        if (polls.get(JAVA_SHORT, 8L * i + 6) != 0) {
          ready.add(sockets.get(i));
        }
      }
      return ready;
    }
  }
}
