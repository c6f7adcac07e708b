package io.jccl.settings;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import java.lang.reflect.Field;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.Type;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class SettingsTest {
  @Test
  void everySettingParsesToItsDeclaredType() throws Exception {
    List<Setting<?>> checked = new ArrayList<>();
    for (Field field : Settings.class.getFields()) {
      if (field.get(null) instanceof Setting<?> setting) {
        Type type = ((ParameterizedType) field.getGenericType()).getActualTypeArguments()[0];
        Type raw = type instanceof ParameterizedType generic ? generic.getRawType() : type;
        assertThat(someValue(setting)).as(setting.name()).isInstanceOf((Class<?>) raw);
        checked.add(setting);
      }
    }
    assertThat(checked).hasSameElementsAs(Settings.ALL);
  }

  private static Object someValue(Setting<?> setting) {
    for (String text :
        List.of(
            setting.defaultText(),
            "4096",
            "1",
            "1-2",
            "a:1",
            "ib",
            "ring",
            "ll",
            "af_inet",
            "::/0")) {
      try {
        return setting.parse(new RawValue(text, RawValue.PROGRAM));
      } catch (IllegalArgumentException e) {
        assertThat(e).hasMessageContaining(setting.name());
      }
    }
    throw new AssertionError("no example for " + setting.name());
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '"',
      textBlock =
          """
          NCCL_BUFFSIZE      | 8M                   | with no unit
          NCCL_BUFFSIZE      | 8                    | from 4096
          NCCL_BUFFSIZE      | 99999999999999999999 | bytes
          NCCL_SHM_DISABLE   | true                 | 0 or 1
          NCCL_MAX_NCHANNELS | -1                   | from 0
          NCCL_ALGO          | rung                 | 'rung' is none of Ring, Tree
          NCCL_ALGO          | allredux:ring        | 'allredux' is none of allreduce
          NCCL_ALGO          | ring;tree            | only the first entry
          NCCL_ALGO          | allreduce:           | a list is empty
          NCCL_PROTO         | ring                 | 'ring' is none of LL, LL128, Simple
          NCCL_DEBUG_SUBSYS  | init,nett            | 'nett' is none of INIT
          NCCL_SOCKET_IFNAME | ^docker,^lo          | for the whole list
          NCCL_SOCKET_IFNAME | =                    | a list is empty
          NCCL_SOCKET_FAMILY | ipv4                 | AF_INET or
          NCCL_COMM_ID       | node1                | host:port
          NCCL_COMM_ID       | ::1:5000             | [IPv6]:port
          NCCL_COMM_ID       | node1:70000          | host:port
          JCCL_PORT          | 0                    | from 1 to 65535
          JCCL_PORT_RANGE    | 5000-4000            | two ports
          JCCL_COMPRESSION   | fp16                 | none or bf16
          """)
  void aProgramMayNotSetAValueThatIsNotUnderstood(String name, String value, String hint) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Settings.validate(name, value))
        .withMessageContainingAll(name + "=" + value, hint)
        .withNoCause();
  }

  @ParameterizedTest
  @CsvSource({"JCCL_DETERMINISTIC,true", "JCCL_PORT,80x", "NCCL_COMM_ID,::1:5000"})
  void badJcclValuesAndValuesThatNcclRejectsStopAJob(String name, String value) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Settings.of(Map.of(name, value)))
        .withMessageContaining(name + "=" + value);
  }

  @ParameterizedTest
  @CsvSource({"8192,8192", "0x2000,8192", "020000,8192", "' 4096 ',4096"})
  void numbersAreWrittenAsInC(String text, int value) {
    assertThat(with("NCCL_BUFFSIZE=" + text).get(Settings.BUFFSIZE)).isEqualTo(value);
  }

  @ParameterizedTest
  @CsvSource({"10.0.0.1:80,10.0.0.1", "[fd00::1]:80,fd00::1", "job_0.svc-a:80,job_0.svc-a"})
  void commIdStaysUnresolved(String text, String host) {
    assertThat(with("NCCL_COMM_ID=" + text).get(Settings.COMM_ID))
        .isEqualTo(InetSocketAddress.createUnresolved(host, 80));
  }

  @Test
  void laterEntriesOfAFilterReplaceEarlierOnes() {
    AlgoProtoFilter algo =
        with("NCCL_ALGO=ring, PAT;AllReduce:ring;allreduce:^ring;broadcast:tree;")
            .get(Settings.ALGO);
    assertThat(allowed(algo, "allGather")).containsExactly("Ring", "PAT");
    assertThat(allowed(algo, "broadcast")).containsExactly("Tree");
    assertThat(allowed(algo, "allReduce")).contains("Tree", "Halving").doesNotContain("Ring");
    assertThat(algo.hasEntryFor("allReduce")).isTrue();
    assertThat(algo.hasEntryFor("allGather")).isFalse();
    assertThat(allowed(with("NCCL_ALGO=reduce:tree").get(Settings.ALGO), "allReduce"))
        .isEqualTo(AlgoProtoFilter.ALGORITHMS);
  }

  private static List<String> allowed(AlgoProtoFilter algo, String collective) {
    return AlgoProtoFilter.ALGORITHMS.stream()
        .filter(name -> algo.allows(collective, name))
        .toList();
  }

  @Test
  void subsystemsAreListedOrExcluded() {
    assertThat(with("NCCL_DEBUG_SUBSYS=net,Graph").get(Settings.DEBUG_SUBSYS))
        .containsExactlyInAnyOrder(LogSubsystem.NET, LogSubsystem.GRAPH);
    assertThat(with("NCCL_DEBUG_SUBSYS=all").get(Settings.DEBUG_SUBSYS))
        .containsExactly(LogSubsystem.values());
    assertThat(with("NCCL_DEBUG_SUBSYS=^INIT").get(Settings.DEBUG_SUBSYS))
        .isEqualTo(EnumSet.complementOf(EnumSet.of(LogSubsystem.INIT)));
  }

  @Test
  void channelsAreClampedAndTheNewNamesWin() {
    assertThat(with().channels(2)).isEqualTo(2);
    assertThat(with("NCCL_MIN_NRINGS=4").channels(2)).isEqualTo(4);
    assertThat(with("NCCL_MIN_NRINGS=4", "NCCL_MIN_NCHANNELS=3").channels(2)).isEqualTo(3);
    assertThat(with("NCCL_MIN_NCHANNELS=8", "NCCL_MAX_NRINGS=4").channels(2)).isEqualTo(4);
    assertThat(with("NCCL_MIN_NCHANNELS=112").channels(2)).isEqualTo(64);
    assertThat(with("NCCL_MAX_NCHANNELS=0").channels(2)).isEqualTo(1);
  }

  @Test
  void socketsAreAProduct() {
    assertThat(with().sockets(3)).isEqualTo(3);
    assertThat(with("NCCL_SOCKET_NTHREADS=2").sockets(3)).isEqualTo(2);
    assertThat(with("NCCL_SOCKET_NTHREADS=2", "NCCL_NSOCKS_PERTHREAD=4").sockets(3)).isEqualTo(8);
    assertThat(with("NCCL_SOCKET_NTHREADS=99999", "NCCL_NSOCKS_PERTHREAD=99999").sockets(3))
        .isEqualTo(64);
  }

  private static Settings with(String... definitions) {
    Map<String, String> environment = new HashMap<>(Map.of("NCCL_CONF_FILE", "/dev/null"));
    for (String definition : definitions) {
      String[] parts = definition.split("=", 2);
      environment.put(parts[0], parts[1]);
    }
    return Settings.unchecked(environment, Map.of());
  }
}
