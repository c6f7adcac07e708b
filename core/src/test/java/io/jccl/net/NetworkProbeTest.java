package io.jccl.net;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** {@code PartitionTest} covers machines that do not answer. */
class NetworkProbeTest {
  private static final InetAddress LOOPBACK = InetAddress.getLoopbackAddress();

  private static List<ListenAddress> job(int machines, int ranksPerMachine) {
    return IntStream.range(0, machines * ranksPerMachine)
        .mapToObj(rank -> new ListenAddress(rank / ranksPerMachine, rank, 1, List.of(LOOPBACK)))
        .toList();
  }

  @Test
  void targetsAreThePeerAndOneRankOfEachOtherMachine() {
    assertThat(NetworkProbe.targets(job(2, 8), 3, 9)).containsExactly(9);
    assertThat(NetworkProbe.targets(job(4, 8), 9, 19)).containsExactly(19, 0, 24);
    assertThat(NetworkProbe.targets(job(2, 8), 3, 4)).containsExactly(4, 8);
  }

  @Test
  void largeJobHasFewTargetsAndSomeInEachEighth() {
    List<Integer> targets = NetworkProbe.targets(job(2048, 8), 0, 8);
    assertThat(targets).hasSize(1 + NetworkProbe.MAX_OTHER_MACHINES).doesNotHaveDuplicates();
    assertThat(targets.stream().map(rank -> rank / 2048).distinct()).hasSize(8);
  }

  @Test
  void kernelAnswersForARankThatIsStoppedOrDead() throws IOException {
    List<InetSocketAddress> address;
    try (ServerSocket neverAccepts = new ServerSocket(0, 1, LOOPBACK)) {
      address = List.of(new InetSocketAddress(LOOPBACK, neverAccepts.getLocalPort()));
      assertThat(NetworkProbe.areAllSilent(address)).isFalse();
    }
    assertThat(NetworkProbe.areAllSilent(address)).isFalse();
  }
}
