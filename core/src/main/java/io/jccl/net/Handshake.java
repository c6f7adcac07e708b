package io.jccl.net;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import java.io.IOException;
import java.net.ProtocolException;
import java.nio.ByteBuffer;
import java.security.MessageDigest;
import java.security.SecureRandom;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Both ends of a new connection prove that they know the secret, without sending it. Each sends a
 * hello with a fresh nonce, then a keyed hash of its role and both hellos. The dialer goes first
 * both times, so a stranger who calls gets no hash to guess against. It is polled, so a silent
 * stranger delays nobody.
 */
public final class Handshake {
  /** The other end belongs to the same job, and has another secret. */
  public static final class WrongSecretException extends IOException {
    private static final long serialVersionUID = 1;

    WrongSecretException() {
      super("it has another secret");
    }
  }

  private static final int NONCE_BYTES = 16;
  private static final int PROOF_BYTES = 32;
  private static final SecureRandom RANDOM = new SecureRandom();

  private final HandshakeChannel channel;
  private final Function<String, @Nullable Secret> secrets;
  private final Hello self;
  private final boolean dialed;
  private @Nullable Secret secret;
  private byte @Nullable [] own;
  private byte @Nullable [] other;

  private Handshake(
      HandshakeChannel channel,
      Function<String, @Nullable Secret> secrets,
      Hello self,
      boolean dialed) {
    this.channel = channel;
    this.secrets = secrets;
    this.self = self;
    this.dialed = dialed;
  }

  /** The end that made the connection. */
  public static Handshake dial(HandshakeChannel channel, Secret secret, Hello self) {
    return new Handshake(channel, door -> door.equals(self.door()) ? secret : null, self, true);
  }

  /** The end that accepted it. {@code secrets} has one for each door that is served here. */
  public static Handshake answer(
      HandshakeChannel channel, Function<String, @Nullable Secret> secrets, Hello self) {
    return new Handshake(channel, secrets, self, false);
  }

  /** Whether the other end has named the right door. */
  boolean isRecognised() {
    return other != null;
  }

  /**
   * Goes as far as it can without waiting.
   *
   * @return the peer's hello once the peer has proved itself, else null
   * @throws IOException if the peer hung up or is no member
   */
  public @Nullable Hello poll() throws IOException {
    if (dialed && own == null) {
      greet(self);
    }
    if (other == null && !hearHello()) {
      return null;
    }
    byte[] proof = channel.receive(PROOF_BYTES);
    if (proof == null) {
      return null;
    }
    boolean proved = MessageDigest.isEqual(proof, proof(!dialed));
    if (!dialed) {
      channel.send(proved ? proof(false) : new byte[PROOF_BYTES]);
    }
    if (!proved) {
      throw new WrongSecretException();
    }
    return helloIn(requireNonNull(other));
  }

  private boolean hearHello() throws IOException {
    byte[] bytes = channel.receive(NONCE_BYTES + Hello.BYTES);
    if (bytes == null) {
      return false;
    }
    String door = helloIn(bytes).door();
    secret = secrets.apply(door);
    if (secret == null) {
      throw new ProtocolException("it is not of this job");
    }
    other = bytes;
    if (dialed) {
      channel.send(proof(true));
    } else {
      greet(self.at(door));
    }
    return true;
  }

  private void greet(Hello hello) throws IOException {
    byte[] nonce = new byte[NONCE_BYTES];
    RANDOM.nextBytes(nonce);
    own = hello.writeTo(ByteBuffer.allocate(NONCE_BYTES + Hello.BYTES).put(nonce)).array();
    channel.send(own);
  }

  private static Hello helloIn(byte[] bytes) {
    return Hello.readFrom(ByteBuffer.wrap(bytes).position(NONCE_BYTES));
  }

  /** The role keeps a stranger from replaying a dialer's proof as the listener's. */
  private byte[] proof(boolean byDialer) {
    byte[] role = (byDialer ? "dialer" : "listener").getBytes(UTF_8);
    return requireNonNull(secret)
        .sign(role, requireNonNull(dialed ? own : other), requireNonNull(dialed ? other : own));
  }
}
