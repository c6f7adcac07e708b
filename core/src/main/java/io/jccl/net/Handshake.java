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
  private final boolean isOutgoing;
  private @Nullable Secret secret;
  private byte @Nullable [] ownHello;
  private byte @Nullable [] peerHello;

  private Handshake(
      HandshakeChannel channel,
      Function<String, @Nullable Secret> secrets,
      Hello self,
      boolean isOutgoing) {
    this.channel = channel;
    this.secrets = secrets;
    this.self = self;
    this.isOutgoing = isOutgoing;
  }

  /** Creates the handshake for the connecting end. */
  public static Handshake outgoing(HandshakeChannel channel, Secret secret, Hello self) {
    return new Handshake(
        channel,
        listenerName -> listenerName.equals(self.listenerName()) ? secret : null,
        self,
        true);
  }

  /**
   * Creates the handshake for the accepting end. {@code secrets} returns the secret for each
   * listener name that is served here.
   */
  public static Handshake incoming(
      HandshakeChannel channel, Function<String, @Nullable Secret> secrets, Hello self) {
    return new Handshake(channel, secrets, self, false);
  }

  /** Returns whether the other end's hello has arrived with the right listener name. */
  boolean hasPeerHello() {
    return peerHello != null;
  }

  /**
   * Advances the handshake as far as possible without blocking.
   *
   * @return the peer's hello once the peer has authenticated, or else null
   * @throws IOException if the peer closed the connection or failed to authenticate
   */
  public @Nullable Hello poll() throws IOException {
    if (isOutgoing && ownHello == null) {
      sendHello(self);
    }
    if (peerHello == null && !receiveHello()) {
      return null;
    }
    byte[] proof = channel.receive(PROOF_BYTES);
    if (proof == null) {
      return null;
    }
    boolean authenticated = MessageDigest.isEqual(proof, proof(!isOutgoing));
    if (!isOutgoing) {
      channel.send(authenticated ? proof(false) : new byte[PROOF_BYTES]);
    }
    if (!authenticated) {
      throw new WrongSecretException();
    }
    return parseHello(requireNonNull(peerHello));
  }

  private boolean receiveHello() throws IOException {
    byte[] bytes = channel.receive(NONCE_BYTES + Hello.BYTES);
    if (bytes == null) {
      return false;
    }
    String listenerName = parseHello(bytes).listenerName();
    secret = secrets.apply(listenerName);
    if (secret == null) {
      throw new ProtocolException("it belongs to another job");
    }
    peerHello = bytes;
    if (isOutgoing) {
      channel.send(proof(true));
    } else {
      sendHello(self.withListenerName(listenerName));
    }
    return true;
  }

  private void sendHello(Hello hello) throws IOException {
    byte[] nonce = new byte[NONCE_BYTES];
    RANDOM.nextBytes(nonce);
    ownHello = hello.writeTo(ByteBuffer.allocate(NONCE_BYTES + Hello.BYTES).put(nonce)).array();
    channel.send(ownHello);
  }

  private static Hello parseHello(byte[] bytes) {
    return Hello.readFrom(ByteBuffer.wrap(bytes).position(NONCE_BYTES));
  }

  /**
   * Computes one end's proof. The role keeps an attacker from replaying the connecting end's proof
   * as the listener's.
   */
  private byte[] proof(boolean byConnector) {
    byte[] role = (byConnector ? "dialer" : "listener").getBytes(UTF_8);
    return requireNonNull(secret)
        .sign(
            role,
            requireNonNull(isOutgoing ? ownHello : peerHello),
            requireNonNull(isOutgoing ? peerHello : ownHello));
  }
}
