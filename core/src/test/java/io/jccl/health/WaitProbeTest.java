package io.jccl.health;

import static io.jccl.testing.PrivateFields.field;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.Communicator;
import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.MismatchException;
import io.jccl.call.CallKind;
import io.jccl.call.CallRecord;
import io.jccl.call.CallSignature;
import io.jccl.call.ReduceOpKind;
import io.jccl.call.Timeout;
import io.jccl.communicator.CommunicatorImpl;
import io.jccl.peers.Peers;
import io.jccl.testing.LoopbackMachines;
import io.jccl.wait.Polling;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class WaitProbeTest {
  /** A rank's peer can fail and start to close just after the rank has looked for failures. */
  @ParameterizedTest
  @ValueSource(strings = {"aa", "ab"})
  void aPeerThatClosesAfterItFailedIsReportedWithItsCause(String layout) {
    List<Communicator> ranks = LoopbackMachines.open(layout, "");
    try (Communicator failing = ranks.get(0);
        Communicator waiting = ranks.get(1)) {
      failureDetector(failing).fail(new MismatchException("the real cause"));
      ((Peers) field(CommunicatorImpl.class, "peers", failing)).sharedState().markClosing();

      assertThat(probeBarrierWithRankZero(failureDetector(waiting).newProbe()))
          .isInstanceOf(MismatchException.class)
          .hasMessageContaining("the real cause");
      ranks.forEach(Communicator::abort);
    }
  }

  private static JcclException probeBarrierWithRankZero(WaitProbe probe) {
    long signature =
        CallSignature.of(1, CallKind.BARRIER, DataType.INT8, ReduceOpKind.SUM, 0, false);
    WaitDependency wait =
        new WaitDependency(new CallRecord(signature, 0, false), 0, Timeout.UNLIMITED);
    for (int seconds = 1; ; seconds++) { // A remote peer's report arrives after the first check.
      JcclException error =
          probe.check(() -> List.of(wait), true, Duration.ofSeconds(seconds).toNanos());
      if (error != null) {
        return error;
      }
      Polling.sleep(1_000_000);
    }
  }

  private static FailureDetector failureDetector(Communicator comm) {
    return (FailureDetector) field(CommunicatorImpl.class, "failureDetector", comm);
  }
}
