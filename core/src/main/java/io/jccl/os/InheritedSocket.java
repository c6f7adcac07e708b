package io.jccl.os;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.nio.charset.StandardCharsets.US_ASCII;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/**
 * A blocking socket that a launcher left open for this process, and that carries short lines. The
 * JDK cannot adopt such a descriptor. If the descriptor is not a socket, calls fail without effect.
 *
 * @param purpose the words that follow "cannot" in error messages
 */
public record InheritedSocket(int descriptor, String purpose) {
  private static final int MAX_LINE_BYTES = 4096;
  private static final int MSG_NOSIGNAL = 0x4000;

  /** Sends a line, and waits for the line that answers it. */
  public String request(String line) {
    if (!HostInfo.IS_LINUX) {
      throw Errors.usage("cannot " + purpose + " on any system but Linux");
    }
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment rest = arena.allocateFrom(JAVA_BYTE, (line + "\n").getBytes(US_ASCII));
      while (rest.byteSize() > 0) {
        rest = rest.asSlice(transfer(Libc.SENDTO, rest));
      }
      MemorySegment response = arena.allocate(MAX_LINE_BYTES);
      long length = 0;
      do {
        length += transfer(Libc.RECVFROM, response.asSlice(length));
      } while (response.get(JAVA_BYTE, length - 1) != '\n' && length < MAX_LINE_BYTES);
      return new String(response.asSlice(0, length).toArray(JAVA_BYTE), US_ASCII).strip();
    }
  }

  private long transfer(Libc function, MemorySegment bytes) {
    long moved = function.call(descriptor, bytes.address(), bytes.byteSize(), MSG_NOSIGNAL, 0, 0);
    if (function.orThrow(moved, purpose) == 0) {
      throw Errors.system("cannot " + purpose + " (it has hung up)");
    }
    return moved;
  }
}
