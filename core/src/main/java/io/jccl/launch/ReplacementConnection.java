package io.jccl.launch;

import io.jccl.RankFailedException;
import io.jccl.net.Handshake;
import io.jccl.net.HandshakeChannel;
import io.jccl.net.Hello;
import io.jccl.net.Secret;
import io.jccl.os.HostInfo;
import io.jccl.os.UnixSocket;
import io.jccl.wait.Polling;
import java.io.IOException;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The connection by which a host leads a replacement from the {@link ReplacementQueue} into a
 * communicator. Both ends prove the job's secret, and must be of one user, since an id travels here
 * in the clear.
 *
 * <p>The host sends a {@link JoinToken}, both sides go through init, and the host sends a welcome.
 * An end that hangs up before that has died or given up. Init alone could not tell that of a rank
 * that has yet to arrive, and would wait for it until the time-out.
 */
public final class ReplacementConnection implements AutoCloseable {
  /** One try at something that takes the other end. Null means not yet. */
  private interface Attempt<T> {
    @Nullable T poll() throws IOException;
  }

  /** How long to wait for an end that has nothing to do but answer. */
  private static final long ANSWER_NANOS = 1_000_000_000;

  private static final Hello HELLO = new Hello("lobby", 0, 0, 0);
  private static final byte[] WELCOME = {1};

  private final UnixSocket socket;
  private final HandshakeChannel channel;

  private ReplacementConnection(UnixSocket socket) {
    this.socket = socket;
    this.channel = HandshakeChannel.of(socket);
  }

  /** The host's end; null, with the socket closed, unless a replacement answers. */
  static @Nullable ReplacementConnection offer(UnixSocket socket, Secret secret) {
    return new ReplacementConnection(socket)
        .ifProved(Handshake.dial(HandshakeChannel.of(socket), secret, HELLO));
  }

  /** The replacement's end; null, with the socket closed, unless the caller is a host. */
  static @Nullable ReplacementConnection accept(UnixSocket socket, Secret secret) {
    return new ReplacementConnection(socket)
        .ifProved(Handshake.answer(HandshakeChannel.of(socket), _ -> secret, HELLO));
  }

  private @Nullable ReplacementConnection ifProved(Handshake handshake) {
    if (socket.isOfThisUser() && await(handshake::poll, soon()) != null) {
      return this;
    }
    close();
    return null;
  }

  /** Throws if the other end, which is this rank of the new communicator, has hung up. */
  public void check(int rank) {
    if (isBroken()) {
      String who = HostInfo.describe(rank, socket.peerPid(), HostInfo.name());
      throw new RankFailedException(List.of(rank), who + " died or gave up during an admission");
    }
  }

  /** Whether the other end has hung up. */
  public boolean isBroken() {
    return !UnixSocket.hungUp(List.of(socket)).isEmpty();
  }

  public void hand(JoinToken token) {
    send(token.toBytes());
  }

  /** Null if the host hangs up or the deadline passes. */
  public @Nullable JoinToken awaitTicket(long deadline) {
    byte[] bytes = await(() -> channel.receive(JoinToken.BYTES), deadline);
    return bytes == null ? null : JoinToken.of(bytes);
  }

  /** Says that all members have the replacement, and gives it a moment to tell the launcher. */
  public void welcome() {
    send(WELCOME);
    var _ = await(() -> channel.receive(1), soon()); // nothing comes but the end
  }

  /** False if the host hangs up or the deadline passes. */
  public boolean awaitWelcome(long deadline) {
    return await(() -> channel.receive(WELCOME.length), deadline) != null;
  }

  private void send(byte[] bytes) {
    try {
      channel.send(bytes);
    } catch (IOException hungUp) {
      // The next look at the connection shows that.
    }
  }

  /** Null if the other end hangs up, the deadline passes or the thread is interrupted. */
  private <T> @Nullable T await(Attempt<T> attempt, long deadline) {
    try {
      T result;
      long start = System.nanoTime();
      while ((result = attempt.poll()) == null
          && System.nanoTime() - deadline < 0
          && !Thread.currentThread().isInterrupted()) {
        Polling.pause(start, millis -> UnixSocket.awaitReadable(List.of(socket), millis));
      }
      return result;
    } catch (IOException e) {
      return null;
    }
  }

  private static long soon() {
    return System.nanoTime() + ANSWER_NANOS;
  }

  @Override
  public void close() {
    socket.close();
  }
}
