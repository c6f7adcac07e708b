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
 * Authenticates both ends of a new connection: each proves that it knows the secret, without
 * sending it.
 *
 * <p>Each end sends a hello with a fresh nonce, and then a keyed hash of its role and both hellos.
 * The connecting end goes first both times, so an unauthenticated client gets no hash against which
 * to guess the secret. The handshake is polled, so a silent client delays nobody.
 */
public final class Handshake {
  /** Thrown if the other end belongs to the same job, but has a different secret. */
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

  /** Creates the handshake for the connecting end. */
  public static Handshake dial(HandshakeChannel channel, Secret secret, Hello self) {
    return new Handshake(channel, door -> door.equals(self.door()) ? secret : null, self, true);
  }

  /**
   * Creates the handshake for the accepting end. {@code secrets} returns the secret for each
   * listener name that is served here.
   */
  public static Handshake answer(
      HandshakeChannel channel, Function<String, @Nullable Secret> secrets, Hello self) {
    return new Handshake(channel, secrets, self, false);
  }

  /** Returns whether the other end's hello has arrived with the right listener name. */
  boolean isRecognised() {
    return other != null;
  }

  /**
   * Advances the handshake as far as possible without blocking.
   *
   * @return the peer's hello once the peer has authenticated, or else null
   * @throws IOException if the peer closed the connection or failed to authenticate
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
      throw new ProtocolException("it belongs to another job");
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

  /**
   * Computes one end's proof. The role keeps an attacker from replaying the connecting end's proof
   * as the listener's.
   */
  private byte[] proof(boolean byDialer) {
    byte[] role = (byDialer ? "dialer" : "listener").getBytes(UTF_8);
    return requireNonNull(secret)
        .sign(role, requireNonNull(dialed ? own : other), requireNonNull(dialed ? other : own));
  }
}
