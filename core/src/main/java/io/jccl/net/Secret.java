package io.jccl.net;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.jccl.os.Errors;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.security.SecureRandom;
import java.util.HexFormat;

/**
 * The key that the ranks of one communicator share. Handshakes and names reveal only keyed hashes
 * of it.
 *
 * <p>The hash is SHA3-256 of the key followed by the message. Unlike with SHA-2, that is a sound
 * MAC by itself, and it saves a launch from loading the JDK's HMAC provider.
 */
public final class Secret {
  private static final int BYTES = 32;

  private final byte[] key;

  private Secret(byte[] key) {
    this.key = key;
  }

  public static Secret random() {
    byte[] key = new byte[BYTES];
    new SecureRandom().nextBytes(key);
    return new Secret(key);
  }

  public static Secret readFrom(DataInput in) throws IOException {
    byte[] key = new byte[BYTES];
    in.readFully(key);
    return new Secret(key);
  }

  /** Writes the key into a unique id, which is itself secret. */
  public void writeTo(DataOutput out) throws IOException {
    out.write(key);
  }

  /** Derives a secret from a text, such as a password. */
  public static Secret of(String text) {
    return new Secret(digest().digest(text.getBytes(UTF_8)));
  }

  /**
   * Derives the secret of another communicator. All ranks that know this secret get the same one.
   */
  public Secret derive(String purpose) {
    return new Secret(sign(("secret " + purpose).getBytes(UTF_8)));
  }

  /** Derives a name that only holders of the secret can compute, and that does not reveal it. */
  public String name(String purpose) {
    return "jccl-" + HexFormat.of().formatHex(sign(("name " + purpose).getBytes(UTF_8)), 0, 16);
  }

  /** Derives 32 bytes that only holders of the secret can compute, and that do not reveal it. */
  public byte[] bytes(String purpose) {
    return sign(("bytes " + purpose).getBytes(UTF_8));
  }

  byte[] sign(byte[]... message) {
    MessageDigest digest = digest();
    digest.update(key);
    for (byte[] part : message) {
      digest.update(part);
    }
    return digest.digest();
  }

  private static MessageDigest digest() {
    try {
      return MessageDigest.getInstance("SHA3-256");
    } catch (GeneralSecurityException e) {
      throw Errors.internal("this Java runtime lacks SHA3-256", e);
    }
  }
}
