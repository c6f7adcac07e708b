package io.jccl.diagnosis;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.jccl.os.Errors;
import io.jccl.os.HostInfo;
import io.jccl.os.MemoryFile;
import io.jccl.os.UnixSocket;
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
 * The abstract Unix socket by which {@code jccl status} reaches one process, and what is said on
 * it.
 *
 * <p>To connect is to ask. The answer is one byte, its version, and a memory file that holds the
 * {@link StatusResponse} of each communicator. So the job reads nothing from a caller and never
 * waits for one. Each end has the kernel tell it that the other is the same user.
 *
 * @param pid as the process's own namespace numbers it
 */
public record StatusProtocol(String name, long pid) {
  private static final byte VERSION = 1;
  private static final long MOST_BYTES = 64 << 20;

  /** The clock sets it apart from the same pid in another namespace. */
  static String freshName() {
    return prefix() + HostInfo.PID + "-" + Long.toHexString(System.nanoTime());
  }

  private static String prefix() {
    return "jccl-status-" + Integer.toUnsignedString(HostInfo.user()) + "-";
  }

  /** Those that claim to be this user's, in this network namespace. */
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

  /** Asks. Null if the process has gone, is another user's, or has left too many unanswered. */
  public @Nullable UnixSocket ask() {
    UnixSocket socket = UnixSocket.connect(name);
    if (socket == null || socket.isOfThisUser()) {
      return socket;
    }
    socket.close();
    return null;
  }

  static void answer(List<UnixSocket> callers, List<StatusResponse> all) throws IOException {
    byte[] bytes = StatusResponse.encode(all);
    try (MemoryFile file = MemoryFile.create(bytes.length);
        Arena arena = Arena.ofConfined()) {
      file.map(arena, true).copyFrom(MemorySegment.ofArray(bytes));
      for (UnixSocket caller : callers) {
        try {
          caller.send(new byte[] {VERSION}, file);
        } catch (EOFException hungUp) {
          // It no longer wants to know.
        }
      }
    }
  }

  /** What has come on a socket that can be read. */
  public static List<StatusResponse> readAnswer(UnixSocket socket) throws IOException {
    UnixSocket.Message message = socket.receive(1);
    if (message != null) {
      message.checkFile();
    }
    try (MemoryFile file = message == null ? null : message.file();
        Arena arena = Arena.ofConfined()) {
      if (message == null || file == null || message.bytes()[0] != VERSION) {
        throw new ProtocolException("answers in another way; use the jccl that it runs");
      }
      MemorySegment answer = file.map(arena, false);
      if (answer.byteSize() > MOST_BYTES) {
        throw new ProtocolException("answers with over " + (MOST_BYTES >> 20) + " MB");
      }
      return StatusResponse.decode(answer.toArray(JAVA_BYTE));
    }
  }
}
