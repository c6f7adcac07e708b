package io.jccl.launch;

import io.jccl.RankFailedException;
import io.jccl.net.Handshake;
import io.jccl.net.HandshakeChannel;
import io.jccl.net.Hello;
import io.jccl.net.Secret;
import io.jccl.os.HostInfo;
import io.jccl.os.UnixSocket;
import io.jccl.wait.MonotonicClock;
import io.jccl.wait.Polling;
import java.io.IOException;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The connection over which the coordinator, which is the survivors' rank 0, admits a replacement
 * from the {@link ReplacementQueue}. Both ends authenticate with the job's secret. They must also
 * belong to the same user, because an id is sent unencrypted.
 *
 * <p>The coordinator sends a {@link JoinToken}, both sides go through init, and the coordinator
 * sends a confirmation. An end that disconnects before that has died or given up. Init alone could
 * not detect the loss of a rank that has not arrived yet, and would wait for it until the time-out.
 */
public final class ReplacementConnection implements AutoCloseable {
  /**
   * One non-blocking attempt at a step that needs the other end. It returns null if the step is not
   * complete yet.
   */
  private interface PollAttempt<T> {
    @Nullable T poll() throws IOException;
  }

  /** How long to wait for a reply that the other end can send at once. */
  private static final long ANSWER_NANOS = 1_000_000_000;

  private static final Hello HELLO = new Hello("lobby", 0, 0, 0);
  private static final byte[] CONFIRMATION = {1};

  private final UnixSocket socket;
  private final HandshakeChannel channel;

  private ReplacementConnection(UnixSocket socket) {
    this.socket = socket;
    this.channel = HandshakeChannel.of(socket);
  }

  /**
   * Opens the coordinator's end. Closes the socket and returns null unless a replacement
   * authenticates.
   */
  static @Nullable ReplacementConnection connect(UnixSocket socket, Secret secret) {
    return new ReplacementConnection(socket)
        .ifAuthenticated(Handshake.outgoing(HandshakeChannel.of(socket), secret, HELLO));
  }

  /**
   * Opens the replacement's end. Closes the socket and returns null unless a coordinator
   * authenticates.
   */
  static @Nullable ReplacementConnection accept(UnixSocket socket, Secret secret) {
    return new ReplacementConnection(socket)
        .ifAuthenticated(Handshake.incoming(HandshakeChannel.of(socket), _ -> secret, HELLO));
  }

  private @Nullable ReplacementConnection ifAuthenticated(Handshake handshake) {
    if (socket.isOfThisUser() && await(handshake::poll, answerDeadline()) != null) {
      return this;
    }
    close();
    return null;
  }

  /**
   * Throws if the other end has disconnected. {@code rank} is that end's rank in the new
   * communicator.
   */
  public void check(int rank) {
    if (isBroken()) {
      String who = HostInfo.describe(rank, socket.peerPid(), HostInfo.name());
      throw new RankFailedException(
          List.of(rank), who + " died or gave up while replacements were joining");
    }
  }

  /** Returns whether the other end has disconnected. */
  public boolean isBroken() {
    return !UnixSocket.hungUp(List.of(socket)).isEmpty();
  }

  public void sendToken(JoinToken token) {
    send(token.toBytes());
  }

  /**
   * Waits for the join token. Returns null if the coordinator disconnects or the deadline passes.
   */
  public @Nullable JoinToken awaitToken(long deadlineNanos) {
    byte[] bytes = await(() -> channel.receive(JoinToken.BYTES), deadlineNanos);
    return bytes == null ? null : JoinToken.of(bytes);
  }

  /**
   * Confirms that all existing ranks have admitted the replacement, and gives it a moment to tell
   * the launcher.
   */
  public void confirm() {
    send(CONFIRMATION);
    // The replacement sends nothing, so this waits for it to disconnect.
    var _ = await(() -> channel.receive(1), answerDeadline());
  }

  /**
   * Waits for the confirmation. Returns false if the coordinator disconnects or the deadline
   * passes.
   */
  public boolean awaitConfirmation(long deadlineNanos) {
    return await(() -> channel.receive(CONFIRMATION.length), deadlineNanos) != null;
  }

  private void send(byte[] bytes) {
    try {
      channel.send(bytes);
    } catch (IOException hungUp) {
      // The next check of the connection detects the disconnect.
    }
  }

  /**
   * Polls until there is a result. Returns null if the other end disconnects, the deadline passes
   * or the thread is interrupted.
   */
  private <T> @Nullable T await(PollAttempt<T> attempt, long deadlineNanos) {
    try {
      T result;
      long start = MonotonicClock.nanoTime();
      while ((result = attempt.poll()) == null
          && MonotonicClock.nanoTime() - deadlineNanos < 0
          && !Thread.currentThread().isInterrupted()) {
        Polling.pause(start, millis -> UnixSocket.awaitReadable(List.of(socket), millis));
      }
      return result;
    } catch (IOException e) {
      return null;
    }
  }

  private static long answerDeadline() {
    return MonotonicClock.nanoTime() + ANSWER_NANOS;
  }

  @Override
  public void close() {
    socket.close();
  }
}
