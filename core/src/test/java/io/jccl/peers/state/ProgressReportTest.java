package io.jccl.peers.state;

import static io.jccl.call.CallKind.ALL_REDUCE;
import static io.jccl.call.CallKind.BARRIER;
import static io.jccl.call.CallKind.RECV;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.DataType;
import io.jccl.call.CallKind;
import io.jccl.call.CallRecord;
import io.jccl.call.CallSignature;
import io.jccl.call.ReduceOpKind;
import java.util.List;
import org.junit.jupiter.api.Test;

class ProgressReportTest {
  /** On a slow link, a rank can be in its next collective while its data are still on their way. */
  @Test
  void onlyARankThatWaitsInALaterCollectiveHasDoneItsPart() {
    CallRecord own = call(ALL_REDUCE, 7);
    assertThat(waitingIn(call(BARRIER, 8)).waitsAfter(own)).isTrue();
    assertThat(waitingIn(call(ALL_REDUCE, 7)).waitsAfter(own)).isFalse();
    assertThat(waitingIn(call(BARRIER, 6)).waitsAfter(own)).isFalse();
    assertThat(waitingIn(call(RECV, 8)).waitsAfter(own)).isFalse();
    assertThat(waitingIn(call(BARRIER, 8)).waitsAfter(call(RECV, 7))).isFalse();
    assertThat(ProgressReport.INITIAL.waitsAfter(own)).isFalse();
  }

  private static CallRecord call(CallKind kind, long number) {
    return new CallRecord(
        CallSignature.of(number, kind, DataType.INT32, ReduceOpKind.SUM, 0, false), 1, false);
  }

  private static ProgressReport waitingIn(CallRecord call) {
    StallInfo stall = new StallInfo(1, call, List.of(0), true, List.of(call));
    return new ProgressReport(
        false, false, 0, call.number(), List.of(), call, stall, 1000, WaitChain.EMPTY);
  }
}
