package io.jccl.host.direct;

import static org.openjdk.jcstress.annotations.Expect.ACCEPTABLE;
import static org.openjdk.jcstress.annotations.Expect.FORBIDDEN;

import io.jccl.call.Call;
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
import org.openjdk.jcstress.infra.results.LL_Result;

/**
 * Races the header protocol of {@link RoundBuffers}. A sample is one round between two ranks that
 * live for the whole test, so their slots are reused many times without an acknowledgement.
 */
public final class RoundBuffersStress {
  private RoundBuffersStress() {}

  /** The size of the data that goes through the {@link PairBuffers}. */
  private static final long PAIRED = 512;

  /** A rank whose signature, count and data all equal the round number. */
  private static final class TestRank {
    /** Sizes of inline, staged and paired data, in an order that gives each slot all three. */
    private static final long[] BYTES = {32, 32, 256, 256, PAIRED, PAIRED, PAIRED};

    private final Call call = new Call();
    private final int peer;
    final RoundBuffers roundBuffers;
    final SleepProbe sleepProbe;

    TestRank(LocalPeers localPeers) {
      peer = 1 - localPeers.localRank();
      roundBuffers = new RoundBuffers(localPeers);
      sleepProbe = new SleepProbe(localPeers.sharedState(localPeers.localRank()).wakeup());
    }

    static List<TestRank> pair() {
      List<LocalPeers> ranks = ThreadPeers.create(List.of(0, 1), RoundBuffers.workspaceBytes(2));
      return ranks.stream().map(TestRank::new).toList();
    }

    void postHeader() {
      roundBuffers.advance();
      call.signature = ++call.count;
      long staging = roundBuffers.stagingAddress(call, bytes());
      if (bytes() == PAIRED) {
        roundBuffers.pairBuffers.swap();
        staging = roundBuffers.pairBuffers.to(peer);
      }
      RawMemory.set(staging + bytes() - Long.BYTES, call.count);
      long inlineBytes = RoundBuffers.isInline(call, bytes()) ? bytes() : 0;
      roundBuffers.publish(call, LocalPeers.NO_HANDLE, 0, inlineBytes);
    }

    /**
     * Returns by how many rounds the peer's data is ahead. Throws if the peer's header belongs to
     * another round.
     */
    long read() {
      ActorAligner.spinUntil(roundBuffers::allArrived);
      roundBuffers.prefetchNextHeader(call, bytes());
      roundBuffers.verify(call);
      long staging =
          bytes() == PAIRED
              ? roundBuffers.pairBuffers.from(peer)
              : roundBuffers.peerStagingAddress(peer, call, bytes());
      return RawMemory.get(staging + bytes() - Long.BYTES) - call.count;
    }

    private long bytes() {
      return BYTES[(int) (call.count % BYTES.length)];
    }
  }

  @JCStressTest
  @Outcome(id = "0, 0", expect = ACCEPTABLE)
  @Outcome(expect = FORBIDDEN, desc = "Negative: read too early. Positive: overwritten too early.")
  @State
  public static class HeadersAndDataArriveWhole {
    private static final List<TestRank> RANKS = TestRank.pair();

    @Actor
    public void first(JJ_Result result) {
      result.r1 = round(RANKS.get(0));
    }

    @Actor
    public void second(JJ_Result result) {
      result.r2 = round(RANKS.get(1));
    }

    private static long round(TestRank rank) {
      rank.postHeader();
      return rank.read();
    }
  }

  /**
   * Only a rank that sees all other headers signals its peers, so of two ranks that post at once,
   * at least one must see the other.
   */
  @JCStressTest
  @Outcome(id = "SAW_WORK, SAW_WORK|SAW_WORK, WOKEN|WOKEN, SAW_WORK", expect = ACCEPTABLE)
  @Outcome(expect = FORBIDDEN, desc = "A rank sleeps although all have posted.")
  @State
  public static class LastHeaderWakesAll {
    private static final List<TestRank> RANKS = TestRank.pair();

    private final ActorAligner aligner = new ActorAligner();

    @Actor
    public void first(LL_Result result) {
      result.r1 = round(RANKS.get(0));
    }

    @Actor
    public void second(LL_Result result) {
      result.r2 = round(RANKS.get(1));
    }

    private SleepProbe.SleepOutcome round(TestRank rank) {
      aligner.start();
      rank.postHeader();
      return rank.sleepProbe.trySleep(rank.roundBuffers::allArrived, aligner);
    }
  }
}
