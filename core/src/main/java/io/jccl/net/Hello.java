package io.jccl.net;

import static java.nio.charset.StandardCharsets.US_ASCII;

import io.jccl.JcclException;
import io.jccl.os.Errors;
import io.jccl.settings.Version;
import java.nio.ByteBuffer;
import java.util.Arrays;

/**
 * The first message on a connection. Its layout never changes, so that any two versions of jccl can
 * identify each other.
 *
 * @param listenerName the listener and communicator that are meant, from {@link
 *     BootstrapHandle#listenerName}
 * @param rank the sender's rank
 * @param tag the tag that tells what the connection is for
 */
public record Hello(String listenerName, int rank, int size, int tag, String version) {
  private static final int TEXT_BYTES = 40;
  static final int BYTES = 2 * TEXT_BYTES + 3 * Integer.BYTES;

  public Hello(String listenerName, int rank, int size, int tag) {
    this(listenerName, rank, size, tag, Version.TEXT);
  }

  /** Throws unless the senders of the two hellos can belong to one communicator. */
  public void checkAgainst(Hello other) {
    if (!version.equals(other.version)) {
      throw mismatch("run the same version of jccl", other, version, other.version);
    }
    if (size != other.size) {
      throw mismatch("give the same size", other, size, other.size);
    }
  }

  private JcclException mismatch(String rule, Hello other, Object mine, Object theirs) {
    return Errors.usage(
        "all ranks must %s, but %s has %s and %s has %s"
            .formatted(rule, sender(), mine, other.sender(), theirs));
  }

  private String sender() {
    return rank < 0 ? "the bootstrap server" : "rank " + rank;
  }

  Hello withListenerName(String listenerName) {
    return new Hello(listenerName, rank, size, tag, version);
  }

  ByteBuffer writeTo(ByteBuffer bytes) {
    return bytes
        .put(padded(listenerName))
        .putInt(rank)
        .putInt(size)
        .putInt(tag)
        .put(padded(version));
  }

  static Hello readFrom(ByteBuffer bytes) {
    return new Hello(text(bytes), bytes.getInt(), bytes.getInt(), bytes.getInt(), text(bytes));
  }

  private static byte[] padded(String text) {
    return Arrays.copyOf(text.getBytes(US_ASCII), TEXT_BYTES);
  }

  private static String text(ByteBuffer bytes) {
    byte[] text = new byte[TEXT_BYTES];
    bytes.get(text);
    return new String(text, US_ASCII).trim();
  }
}
