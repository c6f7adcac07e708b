package io.jccl.rdma;

import static java.util.Objects.requireNonNull;

import io.jccl.JcclException;
import io.jccl.net.Connection;
import io.jccl.net.ConnectionManager.ConnectionId;
import io.jccl.net.Frame;
import io.jccl.net.Frame.FrameKind;
import io.jccl.wait.MonotonicClock;
import java.io.IOException;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * Sets up a {@link QueuePairGroup} between two ranks and tests it in both directions, or agrees to
 * do without RDMA. The ranks take turns, starting with the one that accepted the socket. Either may
 * refuse in its turn.
 */
final class RdmaHandshake implements AutoCloseable {
  /** The result of a handshake. */
  sealed interface HandshakeOutcome {}

  record Agreed(QueuePairGroup queuePairs) implements HandshakeOutcome {}

  /** One rank has refused. {@code reason} starts with that rank. */
  record Refused(String reason) implements HandshakeOutcome {}

  /** The peer has left or failed. */
  record PeerClosed() implements HandshakeOutcome {}

  private enum HandshakeStep {
    OPEN,
    AWAIT_ENDPOINT,
    AWAIT_PATTERN,
    SEND_PATTERN,
    AWAIT_CONFIRMATION
  }

  final Connection socket;
  private final ConnectionId connectionId;
  private final int rank;
  private final Supplier<QueuePairGroup> createQueuePairs;
  private final UnaryOperator<String> firstReason;
  private HandshakeStep step;
  private @Nullable QueuePairGroup queuePairs;
  private long patternSentAt;
  private volatile @Nullable HandshakeOutcome outcome;

  /** {@code firstReason} records a refusal, and returns the first one between these two ranks. */
  RdmaHandshake(
      ConnectionId connectionId,
      Connection socket,
      int rank,
      Supplier<QueuePairGroup> createQueuePairs,
      UnaryOperator<String> firstReason) {
    this.connectionId = connectionId;
    this.socket = socket;
    this.rank = rank;
    this.createQueuePairs = createQueuePairs;
    this.firstReason = firstReason;
    step = connectionId.isOutgoing() ? HandshakeStep.AWAIT_ENDPOINT : HandshakeStep.OPEN;
  }

  /** Returns the result, or null while the handshake is running. Any thread may call this. */
  @Nullable HandshakeOutcome outcome() {
    return outcome;
  }

  /** Takes the next step, if it is this rank's turn. */
  void poll() {
    try {
      socket.flush();
      switch (step) {
        case OPEN -> {
          queuePairs = createQueuePairs.get();
          send(queuePairs.endpoint(), HandshakeStep.AWAIT_ENDPOINT);
        }
        case SEND_PATTERN -> awaitAcknowledgement();
        default -> receive();
      }
    } catch (JcclException e) {
      String reason = firstReason.apply("rank " + rank + ": " + e.getMessage());
      refuse(socket, reason);
      giveUp(new Refused(reason));
    } catch (IOException e) {
      giveUp(new PeerClosed());
    }
  }

  /** Sends a refusal and closes the socket. Only the rank whose turn it is may call this. */
  static void refuse(Connection socket, String reason) {
    socket.post(new Frame(FrameKind.RDMA_REFUSAL, out -> out.writeUTF(Frame.truncate(reason))));
    socket.close();
  }

  private void receive() throws IOException {
    Frame frame = socket.next();
    if (frame == null) {
      return;
    }
    if (frame.kind() == FrameKind.RDMA_REFUSAL) {
      giveUp(new Refused(firstReason.apply(frame.fields().readUTF())));
    } else if (frame.kind() != FrameKind.RDMA_SETUP) {
      throw frame.unexpected();
    } else if (step == HandshakeStep.AWAIT_ENDPOINT) {
      connect(RdmaEndpoint.readFrom(frame.fields()));
    } else if (step == HandshakeStep.AWAIT_PATTERN) {
      checkPattern();
    } else {
      outcome = new Agreed(queuePairs());
    }
  }

  private void connect(RdmaEndpoint peer) {
    queuePairs = connectionId.isOutgoing() ? createQueuePairs.get() : queuePairs();
    queuePairs.connect(peer);
    if (connectionId.isOutgoing()) {
      send(queuePairs.endpoint(), HandshakeStep.AWAIT_PATTERN);
    } else {
      sendPattern();
    }
  }

  private void sendPattern() {
    queuePairs().sendPattern();
    patternSentAt = MonotonicClock.nanoTime();
    step = HandshakeStep.SEND_PATTERN;
  }

  private void awaitAcknowledgement() {
    boolean late = MonotonicClock.nanoTime() - patternSentAt > ProbePattern.TIMEOUT.toNanos();
    if (queuePairs().hasSentPattern()) {
      send(
          _ -> {},
          connectionId.isOutgoing()
              ? HandshakeStep.AWAIT_CONFIRMATION
              : HandshakeStep.AWAIT_PATTERN);
    } else if (late) {
      throw queuePairs().unreachable(ProbePattern.TIMEOUT_MESSAGE);
    }
  }

  private void checkPattern() {
    queuePairs().checkPattern();
    if (connectionId.isOutgoing()) {
      sendPattern();
    } else {
      socket.post(new Frame(FrameKind.RDMA_SETUP));
      outcome = new Agreed(queuePairs());
    }
  }

  private void send(Frame.Body body, HandshakeStep next) {
    socket.post(new Frame(FrameKind.RDMA_SETUP, body));
    step = next;
  }

  private QueuePairGroup queuePairs() {
    return requireNonNull(queuePairs);
  }

  private void giveUp(HandshakeOutcome result) {
    close();
    outcome = result;
  }

  @Override
  public void close() {
    if (queuePairs != null) {
      queuePairs.close();
    }
    socket.close();
  }
}
