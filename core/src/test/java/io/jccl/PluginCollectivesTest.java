package io.jccl;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.plugin.MockPlugin;
import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ThreadRanks;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Checks that calls on host memory are correct through a network plug-in. */
@Timeout(120)
class PluginCollectivesTest {
  @TempDir Path folder;

  private static void run(
      MockPlugin plugin, String layout, String settings, ThreadRanks.Body<Communicator> body) {
    LoopbackMachines.run(layout, plugin.setting() + settings, body);
    assertThat(plugin.sentBytes()).anyMatch(bytes -> bytes > 0);
    assertThat(plugin.get("aborts")).as("comms closed with requests in flight").isZero();
  }

  @ParameterizedTest
  @ValueSource(ints = {6, 7, 8, 9, 10, 11, 12})
  void everyVersionWorksForOneCommunicatorAfterAnother(int version) throws Exception {
    try (MockPlugin plugin = MockPlugin.in(folder, version).set("max_bytes", 30_001)) {
      for (String settings : List.of("", "NCCL_NET=mock")) {
        run(
            plugin,
            "ab",
            settings,
            comm -> AcrossMachinesTest.checkRandomCases(comm, false, 70_000));
      }
    }
  }

  @Test
  @Tag("slow")
  void everyCollectiveIsCorrect() throws Exception {
    try (MockPlugin plugin = MockPlugin.in(folder)) {
      run(plugin, "abc", "", AcrossMachinesTest::checkAllCollectives);
      run(plugin, "abab", "", InitTest::checkSplits);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1})
  void everyTransferIsCorrect(int sendsEagerly) throws Exception {
    try (MockPlugin plugin = MockPlugin.in(folder).set("sends_eagerly", sendsEagerly)) {
      run(plugin, "ab", "", SendRecvTest::checkAllTransfers);
    }
  }

  @Test
  void ranksOfAMachineSpreadOverItsDevices() throws Exception {
    try (MockPlugin plugin = MockPlugin.in(folder)) {
      run(
          plugin,
          "aaaabbbb",
          "",
          comm -> {
            Buffer data = Buffer.of(new byte[300_000]);
            if (comm.rank() < 4) {
              comm.send(data, comm.rank() + 4);
            } else {
              comm.recv(data, comm.rank() - 4);
            }
          });
      assertThat(plugin.sentBytes()).allMatch(bytes -> bytes >= 300_000 && bytes < 301_000);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1})
  void shortSendsArriveAfterTheirSenderHasClosed(int sendsEagerly) throws Exception {
    try (MockPlugin plugin = MockPlugin.in(folder).set("sends_eagerly", sendsEagerly)) {
      List<Communicator> ranks = LoopbackMachines.open("ab", plugin.setting());
      try (Communicator sender = ranks.get(0)) {
        for (int i = 0; i < 50; i++) {
          sender.send(Buffer.of(new int[] {i}), 1);
        }
      }
      try (Communicator receiver = ranks.get(1)) {
        int[] received = new int[1];
        for (int i = 0; i < 50; i++) {
          receiver.recv(Buffer.of(received), 0);
          assertThat(received).containsExactly(i);
        }
      }
      assertThat(plugin.get("aborts")).isZero();
    }
  }

  @Test
  @Tag("slow")
  void warmCallsAllocateNothing() throws Exception {
    try (MockPlugin plugin = MockPlugin.in(folder)) {
      run(plugin, "ab", "", ResourceUsageTest::checkWarmCallsAllocateNothing);
    }
  }
}
