package io.jccl;

import io.jccl.communicator.CommunicatorFactory;
import java.io.InvalidObjectException;
import java.io.Serializable;
import java.nio.ByteBuffer;
import java.security.MessageDigest;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.zip.CRC32;
import org.jspecify.annotations.Nullable;

/**
 * A 128-byte id with which the ranks of a communicator find and authenticate each other, like an
 * {@code ncclUniqueId}. One rank creates the id and passes it to the others, as text or serialised.
 *
 * <p>The id is a secret: anyone who has it can join. Keep it out of logs and command lines.
 */
public final class UniqueId implements Serializable {
  private static final long serialVersionUID = 1;

  // An id holds the format version, the content from UniqueIdCodec, zero padding, and a checksum of
  // all the bytes before it.
  private static final int BYTES = 128;
  private static final byte FORMAT = 1;

  private static final int CHECKSUM_OFFSET = BYTES - Integer.BYTES;

  /** The id itself. */
  private final byte[] bytes;

  private UniqueId(byte[] bytes) {
    this.bytes = bytes;
  }

  /**
   * Creates an id for one communicator. This process listens for the ranks until they have all
   * connected, so if they are on several machines, it must stay alive until then. With {@code
   * NCCL_COMM_ID} set, rank 0 listens at that address instead, and every process creates the same
   * id.
   *
   * @return the id
   */
  public static UniqueId create() {
    ByteBuffer bytes = ByteBuffer.allocate(BYTES).put(FORMAT).put(CommunicatorFactory.newId());
    return new UniqueId(withChecksum(bytes.array()));
  }

  /**
   * Parses the text form of an id.
   *
   * @param text the result of {@link #toString}, in upper or lower case. Surrounding white space is
   *     ignored.
   * @return the id
   */
  public static UniqueId parse(String text) {
    // The messages never quote the text, because most of a damaged id is still secret.
    String digits = text == null ? "" : text.strip();
    if (digits.length() != 2 * BYTES || !digits.chars().allMatch(HexFormat::isHexDigit)) {
      throw new IllegalArgumentException(
          "an id is %d hexadecimal digits, and this text of %d characters is not"
              .formatted(2 * BYTES, digits.length()));
    }
    byte[] bytes = HexFormat.of().parseHex(digits);
    if (!isIntact(bytes)) {
      throw new IllegalArgumentException(
          "the id is damaged or from another version of jccl; pass on UniqueId.toString() whole");
    }
    return new UniqueId(bytes);
  }

  private static byte[] withChecksum(byte[] bytes) {
    CRC32 checksum = new CRC32();
    checksum.update(bytes, 0, CHECKSUM_OFFSET);
    return ByteBuffer.wrap(bytes.clone())
        .putInt(CHECKSUM_OFFSET, (int) checksum.getValue())
        .array();
  }

  private static boolean isIntact(byte @Nullable [] bytes) {
    return bytes != null
        && bytes.length == BYTES
        && bytes[0] == FORMAT
        && Arrays.equals(bytes, withChecksum(bytes));
  }

  private Object readResolve() throws InvalidObjectException {
    if (!isIntact(bytes)) {
      throw new InvalidObjectException("the id is damaged or from another version of jccl");
    }
    return this;
  }

  /** {@return the whole id, secret included, as hexadecimal digits} */
  @Override
  public String toString() {
    return HexFormat.of().formatHex(bytes);
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof UniqueId id && MessageDigest.isEqual(bytes, id.bytes);
  }

  @Override
  public int hashCode() {
    return Arrays.hashCode(bytes);
  }
}
