package io.jccl.diagnosis;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.jccl.os.Errors;
import io.jccl.os.HostInfo;
import io.jccl.os.MemoryFile;
import io.jccl.os.UnixSocket;
import io.jccl.wait.MonotonicClock;
import java.io.EOFException;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.net.ProtocolException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Identifies the abstract Unix socket at which {@code jccl status} reaches one process, and
 * implements the protocol on it.
 *
 * <p>The connection itself is the request. The answer is a version byte and a memory file that
 * holds the {@link StatusResponse} of each communicator. So the job reads nothing from a client,
 * and never waits for one. Each end asks the kernel whether the other belongs to the same user.
 *
 * @param pid the process id in the process's own pid namespace
 */
public record StatusProtocol(String name, long pid) {
  private static final byte VERSION = 1;
  private static final long MAX_BYTES = 64 << 20;

  /**
   * Returns a new socket name. The clock's value distinguishes it from that of a process with the
   * same pid in another namespace.
   */
  static String newSocketName() {
    return prefix() + HostInfo.PID + "-" + Long.toHexString(MonotonicClock.nanoTime());
  }

  private static String prefix() {
    return "jccl-status-" + Integer.toUnsignedString(HostInfo.user()) + "-";
  }

  /** Returns the sockets in this network namespace whose names claim to belong to this user. */
  public static List<StatusProtocol> findAll() {
    try {
      return Pattern.compile(" @(" + prefix() + "(\\d{1,9})-[0-9a-f]{1,16})\n")
          .matcher(Files.readString(Path.of("/proc/net/unix"), ISO_8859_1))
          .results()
          .map(found -> new StatusProtocol(found.group(1), Long.parseLong(found.group(2))))
          .distinct()
          .toList();
    } catch (IOException e) {
      throw Errors.system("list this machine's sockets", e);
    }
  }

  /**
   * Connects, which requests the status. Returns null if the process has gone, belongs to another
   * user, or has a full backlog.
   */
  public @Nullable UnixSocket connect() {
    UnixSocket socket = UnixSocket.connect(name);
    if (socket == null || socket.isOfThisUser()) {
      return socket;
    }
    socket.close();
    return null;
  }

  static void answer(List<UnixSocket> clients, List<StatusResponse> all) throws IOException {
    byte[] bytes = StatusResponse.encode(all);
    try (MemoryFile file = MemoryFile.create(bytes.length);
        Arena arena = Arena.ofConfined()) {
      file.map(arena, true).copyFrom(MemorySegment.ofArray(bytes));
      for (UnixSocket client : clients) {
        try {
          client.send(new byte[] {VERSION}, file);
        } catch (EOFException hungUp) {
          // The client has disconnected, and no longer needs the answer.
        }
      }
    }
  }

  /** Reads the answer from a socket that is readable. */
  public static List<StatusResponse> readAnswer(UnixSocket socket) throws IOException {
    UnixSocket.SocketMessage message = socket.receive(1);
    if (message != null) {
      message.checkFile();
    }
    try (MemoryFile file = message == null ? null : message.file();
        Arena arena = Arena.ofConfined()) {
      if (message == null || file == null || message.bytes()[0] != VERSION) {
        throw new ProtocolException(
            "answers in an unknown format; use the jccl version that it runs");
      }
      MemorySegment answer = file.map(arena, false);
      if (answer.byteSize() > MAX_BYTES) {
        throw new ProtocolException("answers with over " + (MAX_BYTES >> 20) + " MB");
      }
      return StatusResponse.decode(answer.toArray(JAVA_BYTE));
    }
  }
}
