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
 * Two ranks make a {@link QueuePairGroup} and prove it both ways, or agree to do without. They
 * speak in turn, the one that was dialed first, and either may refuse in its turn.
 */
final class RdmaHandshake implements AutoCloseable {
  /** What has come of it. */
  sealed interface Outcome {}

  record Agreed(QueuePairGroup queuePairs) implements Outcome {}

  /** {@code reason} starts with the rank that gave it. */
  record Refused(String reason) implements Outcome {}

  /** The peer has gone, or failed. */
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

  /** {@code firstReason} is told of a refusal, and gives the first between these two ranks. */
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

  /** Null while it goes on. Any thread may ask. */
  @Nullable Outcome outcome() {
    return outcome;
  }

  /** Takes a turn, if it is this rank's. */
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

  /** For the rank whose turn it is. */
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
