package io.jccl.peers;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;

/** Tests the requests for progress reports, whose ids count them. */
class ControlConnectionsTest {
  @Test
  void aPeerThatHasNotAnsweredIsNotAskedAgain() {
    ControlConnections unconnected = new ControlConnections(null);
    for (int round = 0; round < 10; round++) {
      unconnected.refreshReport(1);
      unconnected.refreshReport(2);
    }
    assertThat(unconnected.requestReport(1)).isEqualTo(3);
  }
}
