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
 * @param door the listener and communicator that are meant, from {@link BootstrapHandle#door}
 * @param rank the sender's rank
 * @param lane the tag that tells what the connection is for
 */
public record Hello(String door, int rank, int size, int lane, String version) {
  private static final int TEXT_BYTES = 40;
  static final int BYTES = 2 * TEXT_BYTES + 3 * Integer.BYTES;

  public Hello(String door, int rank, int size, int lane) {
    this(door, rank, size, lane, Version.TEXT);
  }

  /** Throws unless the senders of the two hellos can belong to one communicator. */
  public void checkAgainst(Hello other) {
    if (!version.equals(other.version)) {
      throw disagreement("run the same version of jccl", other, version, other.version);
    }
    if (size != other.size) {
      throw disagreement("give the same size", other, size, other.size);
    }
  }

  private JcclException disagreement(String rule, Hello other, Object mine, Object theirs) {
    return Errors.usage(
        "all ranks must %s, but %s has %s and %s has %s"
            .formatted(rule, speaker(), mine, other.speaker(), theirs));
  }

  private String speaker() {
    return rank < 0 ? "the bootstrap server" : "rank " + rank;
  }

  Hello at(String door) {
    return new Hello(door, rank, size, lane, version);
  }

  ByteBuffer writeTo(ByteBuffer bytes) {
    return bytes.put(padded(door)).putInt(rank).putInt(size).putInt(lane).put(padded(version));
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
