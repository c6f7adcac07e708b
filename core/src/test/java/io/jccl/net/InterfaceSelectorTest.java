package io.jccl.net;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import io.jccl.JcclException;
import io.jccl.net.InterfaceSelector.InterfaceEntry;
import io.jccl.net.InterfaceSelector.NetInterface;
import io.jccl.settings.Settings;
import java.net.InetAddress;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Ranks the interfaces of a made-up machine. Nothing is sent to its addresses. */
class InterfaceSelectorTest {
  private static final List<InterfaceEntry> MACHINE =
      Stream.of(
              "lo ::1 128",
              "lo 127.0.0.1 8",
              "veth12ab fe80::1 64",
              "usb0 169.254.0.2 16",
              "docker0 172.17.0.1 16",
              "br-77 172.18.0.1 16",
              "virbr0 192.168.122.1 24",
              "eth1 fe80::3 64",
              "eth1 fd01::1 64",
              "eth0 fd00::1 64",
              "eth0 10.0.0.1 24",
              "eth01 10.0.1.1 24",
              "eth01 10.0.4.1 23",
              "eth2 10.0.2.1 24 down",
              "ib0 10.9.0.1 16")
          .map(InterfaceSelectorTest::parseEntry)
          .toList();

  @Test
  void virtualInterfacesComeLast() {
    assertThat(sorted(Map.of()))
        .containsExactly(
            nic("ib0", "10.9.0.1"),
            nic("eth0", "10.0.0.1"),
            nic("eth01", "10.0.1.1"),
            nic("eth1", "fd01::1"),
            nic("docker0", "172.17.0.1"),
            nic("br-77", "172.18.0.1"),
            nic("virbr0", "192.168.122.1"),
            nic("usb0", "169.254.0.2"),
            nic("lo", "127.0.0.1"));
  }

  @ParameterizedTest
  @CsvSource({
    "10.0.5.9:1, eth01, 10.0.4.1",
    "[fd01::7]:1, eth1, fd01::1",
    "172.18.3.3:1, br-77, 172.18.0.1",
    "10.0.6.1:1, eth0, 10.0.0.1",
    "127.0.1.1:1, eth0, 10.0.0.1"
  })
  void theRootsSubnetFollowsInfiniband(String root, String name, String address) {
    assertThat(sorted(Map.of("NCCL_COMM_ID", root)))
        .startsWith(nic("ib0", "10.9.0.1"), nic(name, address));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          eth0                       | eth0 eth01
          =eth0                      | eth0
          eno1,eth1, ib              | eth1 ib0
          lo                         | lo
          ^docker,v,br,usb,eth0      | ib0 eth1 lo
          ^=eth0,docker0,br,usb0,ib0 | eth01 eth1 br-77 virbr0 lo
          ^lo,^docker0,^v,^br,^usb   | ib0 eth0 eth01 eth1
          ^lo docker0;v br usb,ib    | eth0 eth01 eth1
          ^lo,^d,^v,^b,^u,^e,^i      | lo
          eth0,^eth                  | lo
          eth,^eth0                  | eth1
          =eth0,=ib0                 | eth0 ib0
          e                          | eth0 eth01 eth1
          *                          | ib0 eth0 eth01 eth1 docker0 br-77 virbr0 usb0 lo
          """)
  void ifnameChooses(String value, String names) {
    assertThat(sorted(Map.of("NCCL_SOCKET_IFNAME", value)))
        .extracting(NetInterface::name)
        .containsExactly(names.split(" "));
  }

  @Test
  void familyChooses() {
    assertThat(sorted(Map.of("NCCL_SOCKET_FAMILY", "AF_INET6")))
        .containsExactly(nic("eth1", "fd01::1"), nic("eth0", "fd00::1"), nic("lo", "::1"));
  }

  @ParameterizedTest
  @CsvSource({"eth9", "=eth", "eth2", "eth1"})
  void noMatchQuotesTheValueAndListsWhatExists(String value) {
    assertThatExceptionOfType(JcclException.class)
        .isThrownBy(
            () -> sorted(Map.of("NCCL_SOCKET_IFNAME", value, "NCCL_SOCKET_FAMILY", "AF_INET")))
        .withMessageContainingAll(
            "NCCL_SOCKET_IFNAME=" + value + " and NCCL_SOCKET_FAMILY=AF_INET",
            "eth0:10.0.0.1",
            "eth2:10.0.2.1 (down)");
  }

  @Test
  void findsThisMachinesLoopback() {
    assertThat(InterfaceSelector.usable(Settings.of(Map.of("NCCL_SOCKET_IFNAME", "lo"))))
        .extracting(NetInterface::address)
        .containsExactly(InetAddress.ofLiteral("127.0.0.1"));
  }

  private static List<NetInterface> sorted(Map<String, String> settings) {
    return InterfaceSelector.sortByPreference(
        MACHINE, Settings.unchecked(settings, Map.of("NCCL_CONF_FILE", "/dev/null")));
  }

  private static InterfaceEntry parseEntry(String connectionId) {
    String[] words = connectionId.split(" ", -1);
    return new InterfaceEntry(
        nic(words[0], words[1]), Integer.parseInt(words[2]), words.length == 3);
  }

  private static NetInterface nic(String name, String address) {
    return new NetInterface(name, InetAddress.ofLiteral(address));
  }
}
