package io.jccl.net;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.jccl.os.UnixSocket;
import java.io.EOFException;
import java.nio.ByteBuffer;
import java.security.MessageDigest;
import java.security.SecureRandom;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * Both ends of a new connection prove that they know the secret, without sending it. Each sends a
 * hello with a fresh nonce, then a keyed hash of its role and both hellos. It is polled, so a
 * silent stranger delays nobody.
 */
public final class Handshake {
  /** Who is speaking. Its layout never changes, so that any two versions can tell each other. */
  public record Hello(int rank, int size, String version) {}

  private static final int NONCE_BYTES = 16;
  private static final int VERSION_BYTES = 40;
  private static final int HELLO_BYTES = NONCE_BYTES + 2 * Integer.BYTES + VERSION_BYTES;
  private static final int PROOF_BYTES = 32;
  private static final SecureRandom RANDOM = new SecureRandom();

  private final UnixSocket socket;
  private final Secret secret;
  private final boolean dialed;
  private final byte[] own;
  private boolean greeted;
  private byte @Nullable [] other;

  /** Starts a handshake; {@code dialed} says which end of the connection this is. */
  public Handshake(UnixSocket socket, Secret secret, Hello hello, boolean dialed) {
    this.socket = socket;
    this.secret = secret;
    this.dialed = dialed;
    byte[] nonce = new byte[NONCE_BYTES];
    RANDOM.nextBytes(nonce);
    own =
        ByteBuffer.allocate(HELLO_BYTES)
            .put(nonce)
            .putInt(hello.rank)
            .putInt(hello.size)
            .put(Arrays.copyOf(hello.version.getBytes(UTF_8), VERSION_BYTES))
            .array();
  }

  public UnixSocket socket() {
    return socket;
  }

  /**
   * Goes as far as it can without waiting.
   *
   * @return the peer's hello once the peer has proved itself, else null
   * @throws EOFException if the peer hung up or is no member
   */
  public @Nullable Hello poll() throws EOFException {
    if (!greeted) {
      send(own);
      greeted = true;
    }
    if (other == null) {
      other = receive(HELLO_BYTES);
      if (other == null) {
        return null;
      }
      send(proof(dialed, own, other));
    }
    byte[] proof = receive(PROOF_BYTES);
    if (proof == null) {
      return null;
    }
    if (!MessageDigest.isEqual(proof, proof(!dialed, other, own))) {
      throw new EOFException("wrong proof");
    }
    ByteBuffer fields = ByteBuffer.wrap(other).position(NONCE_BYTES);
    return new Hello(fields.getInt(), fields.getInt(), UTF_8.decode(fields).toString().trim());
  }

  /** The role keeps a stranger from replaying one listener's proof to another. */
  private byte[] proof(boolean byDialer, byte[] provers, byte[] checkers) {
    return secret.sign((byDialer ? "dialer" : "listener").getBytes(UTF_8), provers, checkers);
  }

  private void send(byte[] bytes) throws EOFException {
    if (!socket.send(bytes, null)) {
      throw new EOFException("no room in a new connection");
    }
  }

  private byte @Nullable [] receive(int length) throws EOFException {
    UnixSocket.Message message = socket.receive(length);
    if (message == null) {
      return null;
    }
    if (message.file() != null) {
      message.file().close();
    }
    return message.bytes();
  }
}
