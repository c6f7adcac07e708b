package io.jccl.net;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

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
    assertThat(NetworkProbe.targets(job(4, 8), 9, 19)).containsExactly(19, 0, 24);
  }

  @Test
  void nothingIsProbedOnTwoMachinesOrForALocalPeer() {
    assertThat(NetworkProbe.targets(job(2, 8), 3, 9)).isEmpty();
    assertThat(NetworkProbe.targets(job(4, 8), 3, 4)).isEmpty();
  }

  @ParameterizedTest
  @CsvSource({"10.1.7.9, 10.1.0.3", "10.2.0.4, 10.2.0.3", "fd77::9, fd77::3"})
  void routeIsOnTheNetworkThatFailed(String failed, String expected) {
    List<InetSocketAddress> routes =
        Stream.of("172.17.0.1", "10.2.0.3", "10.1.0.3", "fd77::3").map(this::route).toList();
    assertThat(NetworkProbe.closestRoute(routes, route(failed))).isEqualTo(route(expected));
  }

  private InetSocketAddress route(String address) {
    return new InetSocketAddress(InetAddress.ofLiteral(address), 1);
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
