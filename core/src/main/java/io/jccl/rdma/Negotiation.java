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
 * Two ranks make a {@link Cable} and prove it both ways, or agree to do without. They speak in
 * turn, the one that was dialed first, and either may refuse in its turn.
 */
final class Negotiation implements AutoCloseable {
  /** What has come of it. */
  sealed interface Outcome {}

  record Agreed(Cable cable) implements Outcome {}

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
  private final Supplier<Cable> makeCable;
  private final UnaryOperator<String> firstReason;
  private Turn turn;
  private @Nullable Cable cable;
  private long patternSentAt;
  private volatile @Nullable Outcome outcome;

  /** {@code firstReason} is told of a refusal, and gives the first between these two ranks. */
  Negotiation(
      Line line,
      Connection socket,
      int rank,
      Supplier<Cable> makeCable,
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
          cable = makeCable.get();
          say(cable.endpoint(), Turn.AWAIT_ENDPOINT);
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
      connect(Endpoint.readFrom(frame.fields()));
    } else if (turn == Turn.AWAIT_PATTERN) {
      checkPattern();
    } else {
      outcome = new Agreed(cable());
    }
  }

  private void connect(Endpoint peer) {
    cable = line.dialed() ? makeCable.get() : cable();
    cable.connect(peer);
    if (line.dialed()) {
      say(cable.endpoint(), Turn.AWAIT_PATTERN);
    } else {
      sendPattern();
    }
  }

  private void sendPattern() {
    cable().sendPattern();
    patternSentAt = System.nanoTime();
    turn = Turn.SEND_PATTERN;
  }

  private void awaitAcknowledgement() {
    boolean late = System.nanoTime() - patternSentAt > Pattern.PATIENCE.toNanos();
    if (cable().hasSentPattern()) {
      say(_ -> {}, line.dialed() ? Turn.AWAIT_VERDICT : Turn.AWAIT_PATTERN);
    } else if (late) {
      throw cable().unreachable(Pattern.SILENCE);
    }
  }

  private void checkPattern() {
    cable().checkPattern();
    if (line.dialed()) {
      sendPattern();
    } else {
      socket.post(new Frame(Kind.PROPOSAL));
      outcome = new Agreed(cable());
    }
  }

  private void say(Frame.Body body, Turn next) {
    socket.post(new Frame(Kind.PROPOSAL, body));
    turn = next;
  }

  private Cable cable() {
    return requireNonNull(cable);
  }

  private void giveUp(Outcome why) {
    close();
    outcome = why;
  }

  @Override
  public void close() {
    if (cable != null) {
      cable.close();
    }
    socket.close();
  }
}
