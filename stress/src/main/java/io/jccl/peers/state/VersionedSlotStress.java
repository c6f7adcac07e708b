package io.jccl.peers.state;

import static org.openjdk.jcstress.annotations.Expect.ACCEPTABLE;
import static org.openjdk.jcstress.annotations.Expect.FORBIDDEN;

import io.jccl.stress.ActorAligner;
import java.lang.foreign.Arena;
import java.util.Arrays;
import org.openjdk.jcstress.annotations.Actor;
import org.openjdk.jcstress.annotations.JCStressTest;
import org.openjdk.jcstress.annotations.Outcome;
import org.openjdk.jcstress.annotations.State;
import org.openjdk.jcstress.infra.results.I_Result;

/** Reads a slot while it is replaced three times, so that both of its copies are rewritten. */
@JCStressTest
@Outcome(id = "[0-3]", expect = ACCEPTABLE, desc = "That version was read whole.")
@Outcome(expect = FORBIDDEN, desc = "Torn.")
@State
public class VersionedSlotStress {
  private static final int CAPACITY = 256;
  private static final VersionedSlot NOTICE =
      new VersionedSlot(
          Arena.global().allocate(VersionedSlot.bytes(CAPACITY), 128).address(), CAPACITY);

  /** The values differ in length and in every byte. */
  private static final byte[][] EDITIONS = {edition(0), edition(100), edition(250), edition(70)};

  private final ActorAligner aligner = new ActorAligner();

  @Actor
  public void writer() {
    NOTICE.show(EDITIONS[0]);
    aligner.start();
    for (int edition = 1; edition < EDITIONS.length; edition++) {
      NOTICE.show(EDITIONS[edition]);
    }
    aligner.finish();
  }

  @Actor
  public void reader(I_Result result) {
    aligner.start();
    byte[] read = NOTICE.read();
    aligner.finish();
    result.r1 = -1;
    for (int edition = 0; edition < EDITIONS.length; edition++) {
      if (Arrays.equals(read, EDITIONS[edition])) {
        result.r1 = edition;
      }
    }
  }

  private static byte[] edition(int length) {
    byte[] bytes = new byte[length];
    Arrays.fill(bytes, (byte) length);
    return bytes;
  }
}
