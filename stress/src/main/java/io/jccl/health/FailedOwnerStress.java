package io.jccl.health;

import static org.openjdk.jcstress.annotations.Expect.ACCEPTABLE;
import static org.openjdk.jcstress.annotations.Expect.FORBIDDEN;

import io.jccl.JcclException;
import io.jccl.MismatchException;
import io.jccl.call.Timeout;
import io.jccl.os.RawMemory;
import io.jccl.peers.LocalPeers;
import io.jccl.peers.Peers;
import io.jccl.peers.RankLayout;
import io.jccl.peers.ThreadPeers;
import io.jccl.settings.Settings;
import io.jccl.stress.ActorAligner;
import io.jccl.trace.Log;
import java.lang.foreign.Arena;
import java.util.List;
import java.util.Map;
import org.openjdk.jcstress.annotations.Actor;
import org.openjdk.jcstress.annotations.JCStressTest;
import org.openjdk.jcstress.annotations.Outcome;
import org.openjdk.jcstress.annotations.State;
import org.openjdk.jcstress.infra.results.L_Result;

/**
 * The owner of an exposed buffer fails and its caller reuses the buffer, while a peer is reading
 * it. The reader must never accept data that was written after the failure, and must get the
 * complete failure.
 */
@JCStressTest
@Outcome(id = "MismatchException: why", expect = ACCEPTABLE)
@Outcome(expect = FORBIDDEN, desc = "A reused buffer was accepted, or the failure was torn.")
@State
public class FailedOwnerStress {
  private static final long BUFFER = Arena.global().allocate(128, 128).address();
  private static final long EXPOSED = 0;
  private static final long REUSED = 1;
  private static final Log LOG = new Log(Settings.of(Map.of()), 0);

  private final ActorAligner aligner = new ActorAligner();

  /**
   * A failure is permanent, so each sample needs new shared state. The actor allocates and frees
   * it, because allocations in the constructor would pile up.
   */
  private List<LocalPeers> ranks = List.of();

  @Actor
  public void owner() {
    ranks = ThreadPeers.create(List.of(0, 1), 0);
    RawMemory.set(BUFFER, EXPOSED);
    aligner.start();
    try (LocalPeers _ = ranks.get(0);
        FailureDetector failureDetector = failureDetector(0)) {
      failureDetector.fail(new MismatchException("why"));
      RawMemory.set(BUFFER, REUSED);
      aligner.finish();
    }
  }

  @Actor
  public void reader(L_Result result) {
    aligner.start();
    try (LocalPeers _ = ranks.get(1);
        FailureDetector failureDetector = failureDetector(1)) {
      long value;
      do {
        value = RawMemory.get(BUFFER);
        failureDetector.checkBufferOwners();
      } while (value == EXPOSED);
      result.r1 = "accepted";
    } catch (JcclException e) {
      result.r1 = e.getClass().getSimpleName() + ": " + e.getMessage();
    }
    aligner.finish();
  }

  private FailureDetector failureDetector(int rank) {
    Peers peers = new Peers(rank, RankLayout.oneMachine(2), ranks.get(rank), null);
    return new FailureDetector("stress", peers, Timeout.UNLIMITED, LOG);
  }
}
