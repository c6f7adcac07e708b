package io.jccl.rdma;

import static java.util.Objects.requireNonNull;

import io.jccl.JcclException;
import io.jccl.net.Connection;
import io.jccl.net.ConnectionManager.Line;
import io.jccl.net.Frame;
import io.jccl.net.Frame.Kind;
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
  sealed interface Outcome {}

  record Agreed(QueuePairGroup queuePairs) implements Outcome {}

  /** One rank has refused. {@code reason} starts with that rank. */
  record Refused(String reason) implements Outcome {}

  /** The peer has left or failed. */
  record HungUp() implements Outcome {}

  private enum Turn {
    OPEN,
    AWAIT_ENDPOINT,
    AWAIT_PATTERN,
    SEND_PATTERN,
    AWAIT_VERDICT
  }

  final Connection socket;
  private final Line line;
  private final int rank;
  private final Supplier<QueuePairGroup> makeCable;
  private final UnaryOperator<String> firstReason;
  private Turn turn;
  private @Nullable QueuePairGroup queuePairs;
  private long patternSentAt;
  private volatile @Nullable Outcome outcome;

  /** {@code firstReason} records a refusal, and returns the first one between these two ranks. */
  RdmaHandshake(
      Line line,
      Connection socket,
      int rank,
      Supplier<QueuePairGroup> makeCable,
      UnaryOperator<String> firstReason) {
    this.line = line;
    this.socket = socket;
    this.rank = rank;
    this.makeCable = makeCable;
    this.firstReason = firstReason;
    turn = line.dialed() ? Turn.AWAIT_ENDPOINT : Turn.OPEN;
  }

  /** Returns the result, or null while the handshake is running. Any thread may call this. */
  @Nullable Outcome outcome() {
    return outcome;
  }

  /** Takes the next step, if it is this rank's turn. */
  void poll() {
    try {
      socket.flush();
      switch (turn) {
        case OPEN -> {
          queuePairs = makeCable.get();
          say(queuePairs.endpoint(), Turn.AWAIT_ENDPOINT);
        }
        case SEND_PATTERN -> awaitAcknowledgement();
        default -> listen();
      }
    } catch (JcclException e) {
      String reason = firstReason.apply("rank " + rank + ": " + e.getMessage());
      refuse(socket, reason);
      giveUp(new Refused(reason));
    } catch (IOException e) {
      giveUp(new HungUp());
    }
  }

  /** Sends a refusal and closes the socket. Only the rank whose turn it is may call this. */
  static void refuse(Connection socket, String reason) {
    socket.post(new Frame(Kind.REFUSAL, out -> out.writeUTF(Frame.cut(reason))));
    socket.close();
  }

  private void listen() throws IOException {
    Frame frame = socket.next();
    if (frame == null) {
      return;
    }
    if (frame.kind() == Kind.REFUSAL) {
      giveUp(new Refused(firstReason.apply(frame.fields().readUTF())));
    } else if (frame.kind() != Kind.PROPOSAL) {
      throw frame.unexpected();
    } else if (turn == Turn.AWAIT_ENDPOINT) {
      connect(RdmaEndpoint.readFrom(frame.fields()));
    } else if (turn == Turn.AWAIT_PATTERN) {
      checkPattern();
    } else {
      outcome = new Agreed(queuePairs());
    }
  }

  private void connect(RdmaEndpoint peer) {
    queuePairs = line.dialed() ? makeCable.get() : queuePairs();
    queuePairs.connect(peer);
    if (line.dialed()) {
      say(queuePairs.endpoint(), Turn.AWAIT_PATTERN);
    } else {
      sendPattern();
    }
  }

  private void sendPattern() {
    queuePairs().sendPattern();
    patternSentAt = System.nanoTime();
    turn = Turn.SEND_PATTERN;
  }

  private void awaitAcknowledgement() {
    boolean late = System.nanoTime() - patternSentAt > ProbePattern.PATIENCE.toNanos();
    if (queuePairs().hasSentPattern()) {
      say(_ -> {}, line.dialed() ? Turn.AWAIT_VERDICT : Turn.AWAIT_PATTERN);
    } else if (late) {
      throw queuePairs().unreachable(ProbePattern.SILENCE);
    }
  }

  private void checkPattern() {
    queuePairs().checkPattern();
    if (line.dialed()) {
      sendPattern();
    } else {
      socket.post(new Frame(Kind.PROPOSAL));
      outcome = new Agreed(queuePairs());
    }
  }

  private void say(Frame.Body body, Turn next) {
    socket.post(new Frame(Kind.PROPOSAL, body));
    turn = next;
  }

  private QueuePairGroup queuePairs() {
    return requireNonNull(queuePairs);
  }

  private void giveUp(Outcome why) {
    close();
    outcome = why;
  }

  @Override
  public void close() {
    if (queuePairs != null) {
      queuePairs.close();
    }
    socket.close();
  }
}
