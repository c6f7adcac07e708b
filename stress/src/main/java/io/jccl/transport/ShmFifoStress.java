package io.jccl.transport;

import static io.jccl.transport.ShmFifo.NOT_YET;
import static org.openjdk.jcstress.annotations.Expect.ACCEPTABLE;
import static org.openjdk.jcstress.annotations.Expect.FORBIDDEN;

import io.jccl.os.RawMemory;
import io.jccl.peers.LocalPeers;
import io.jccl.peers.ThreadPeers;
import io.jccl.stress.ActorAligner;
import io.jccl.stress.SleepProbe;
import java.util.List;
import org.openjdk.jcstress.annotations.Actor;
import org.openjdk.jcstress.annotations.JCStressTest;
import org.openjdk.jcstress.annotations.Outcome;
import org.openjdk.jcstress.annotations.State;
import org.openjdk.jcstress.infra.results.JJ_Result;
import org.openjdk.jcstress.infra.results.L_Result;

/**
 * Races the two ends of a {@link ShmFifo}. All samples of a test pass through one FIFO, so its
 * slots are reused many times.
 */
public final class ShmFifoStress {
  private ShmFifoStress() {}

  /** Both ends of a FIFO of numbered messages. A slot has the number in its first and last word. */
  private static final class FifoPair {
    final List<LocalPeers> ranks = ThreadPeers.create(List.of(0, 1), 0);
    final ShmFifo sender = new ShmFifo(ranks.get(0), 1, 0);
    final ShmFifo receiver = new ShmFifo(ranks.get(1), 0, 0);
    final int lastWord = sender.slotBytes() - Long.BYTES;
    long sent;
    long received;

    boolean hasRoom() {
      return sender.claim() != NOT_YET;
    }

    boolean hasMessage() {
      return receiver.peek() != NOT_YET;
    }

    void send() {
      ActorAligner.spinUntil(this::hasRoom);
      long slot = sender.claim();
      RawMemory.set(slot, ++sent);
      RawMemory.set(slot + lastWord, sent);
      sender.publish();
    }

    void discard() {
      ActorAligner.spinUntil(this::hasMessage);
      receiver.release();
    }

    SleepProbe sleeper(int localRank) {
      return new SleepProbe(ranks.get(localRank).sharedState(localRank).wakeup());
    }
  }

  /** The sender runs ahead as far as it may, and the receiver often catches up. */
  @JCStressTest
  @Outcome(id = "0, 0", expect = ACCEPTABLE)
  @Outcome(expect = FORBIDDEN, desc = "Negative: read too early. Positive: overwritten too early.")
  @State
  public static class MessagesArriveWholeAndInOrder {
    private static final FifoPair FIFO = new FifoPair();

    @Actor
    public void sender() {
      FIFO.send();
    }

    @Actor
    public void receiver(JJ_Result result) {
      ActorAligner.spinUntil(FIFO::hasMessage);
      long slot = FIFO.receiver.peek();
      result.r1 = RawMemory.get(slot) - ++FIFO.received;
      result.r2 = RawMemory.get(slot + FIFO.lastWord) - FIFO.received;
      FIFO.receiver.release();
    }
  }

  @JCStressTest
  @Outcome(id = "SAW_WORK|WOKEN", expect = ACCEPTABLE)
  @Outcome(expect = FORBIDDEN, desc = "The receiver sleeps although a message has arrived.")
  @State
  public static class MessageWakesReceiver {
    private static final FifoPair FIFO = new FifoPair();
    private static final SleepProbe RECEIVER = FIFO.sleeper(1);

    private final ActorAligner aligner = new ActorAligner();

    @Actor
    public void sender() {
      aligner.start();
      FIFO.send();
      aligner.finish();
    }

    @Actor
    public void receiver(L_Result result) {
      aligner.start();
      result.r1 = RECEIVER.trySleep(FIFO::hasMessage, aligner);
      FIFO.discard();
    }
  }

  @JCStressTest
  @Outcome(id = "SAW_WORK|WOKEN", expect = ACCEPTABLE)
  @Outcome(expect = FORBIDDEN, desc = "The sender sleeps although a slot is free.")
  @State
  public static class RoomWakesSender {
    private static final FifoPair FIFO = new FifoPair();
    private static final SleepProbe SENDER = FIFO.sleeper(0);

    private final ActorAligner aligner = new ActorAligner();

    @Actor
    public void sender(L_Result result) {
      while (FIFO.hasRoom()) {
        FIFO.send();
      }
      aligner.start();
      result.r1 = SENDER.trySleep(FIFO::hasRoom, aligner);
    }

    @Actor
    public void receiver() {
      aligner.start();
      FIFO.discard();
      aligner.finish();
    }
  }
}
