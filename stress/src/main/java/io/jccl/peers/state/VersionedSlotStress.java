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
  private static final VersionedSlot SLOT =
      new VersionedSlot(
          Arena.global().allocate(VersionedSlot.bytes(CAPACITY), 128).address(), CAPACITY);

  /** The values differ in length and in every byte. */
  private static final byte[][] VALUES = {value(0), value(100), value(250), value(70)};

  private final ActorAligner aligner = new ActorAligner();

  @Actor
  public void writer() {
    SLOT.publish(VALUES[0]);
    aligner.start();
    for (int version = 1; version < VALUES.length; version++) {
      SLOT.publish(VALUES[version]);
    }
    aligner.finish();
  }

  @Actor
  public void reader(I_Result result) {
    aligner.start();
    byte[] read = SLOT.read();
    aligner.finish();
    result.r1 = -1;
    for (int version = 0; version < VALUES.length; version++) {
      if (Arrays.equals(read, VALUES[version])) {
        result.r1 = version;
      }
    }
  }

  private static byte[] value(int length) {
    byte[] bytes = new byte[length];
    Arrays.fill(bytes, (byte) length);
    return bytes;
  }
}
