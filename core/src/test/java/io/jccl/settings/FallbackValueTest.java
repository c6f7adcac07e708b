package io.jccl.settings;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Tests the replacements for values that NCCL runs with, but that do not fit jccl's syntax. */
class FallbackValueTest {
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          NCCL_DEBUG                 | WARNING                 | NONE
          NCCL_DEBUG                 | 0                       | NONE
          NCCL_DEBUG_SUBSYS          | init,nett,Coll          | INIT,COLL
          NCCL_DEBUG_SUBSYS          | ^init,^net,new          | ^INIT,NET
          NCCL_DEBUG_SUBSYS          | new                     | INIT,BOOTSTRAP,ENV
          NCCL_ALGO                  | CollNet,ring            | Ring
          NCCL_ALGO                  | ring;sendrecv:tree;tree | Ring
          NCCL_ALGO                  | ^;AllReduce:^tree,new   | allreduce:^Tree
          NCCL_ALGO                  | ring,^tree              | Ring
          NCCL_PROTO                 | ^                       | ''
          NCCL_BUFFSIZE              | 8M                      | ''
          NCCL_BUFFSIZE              | 0x10000 bytes           | 65536
          NCCL_BUFFSIZE              | 4294967296              | ''
          NCCL_P2P_DISABLE           | true                    | 0
          NCCL_SHM_DISABLE           | 2                       | 0
          NCCL_SHM_DISABLE           | 1;                      | 1
          NCCL_IB_DISABLE            | 2                       | 1
          NCCL_COMM_BLOCKING         | true                    | ''
          NCCL_MAX_NCHANNELS         | -1                      | 1
          NCCL_MAX_NCHANNELS         | -2                      | ''
          NCCL_MAX_NCHANNELS         | 99999999999999999999    | ''
          NCCL_MIN_NCHANNELS         | 4.0                     | 4
          NCCL_MIN_NRINGS            | -1                      | ''
          NCCL_MAX_CTAS              | 0                       | ''
          NCCL_SOCKET_RETRY_CNT      | -1                      | 2147483647
          NCCL_SOCKET_FAMILY         | ipv4                    | ''
          NCCL_P2P_LEVEL             | NODE                    | ''
          NCCL_NET_GDR_LEVEL         | 0x2                     | PXB
          NCCL_NET_GDR_LEVEL         | 99999999999             | SYS
          NCCL_IB_RETRY_CNT          | 13                      | 7
          NCCL_IB_TC                 | -1                      | 0
          NCCL_IB_SL                 | 16                      | 0
          NCCL_IB_GID_INDEX          | auto                    | -1
          NCCL_IB_QPS_PER_CONNECTION | 0                       | 1
          NCCL_IB_HCA                | =mlx5_0,=mlx5_1:1       | =mlx5_0,mlx5_1:1
          NCCL_IB_HCA                | ^mlx5_0 mlx5_1:one      | ^mlx5_0,mlx5_1
          NCCL_SOCKET_IFNAME         | ^lo,^docker0            | ^lo,docker0
          NCCL_SOCKET_IFNAME         | =^eth0                  | ^=eth0
          NCCL_SOCKET_IFNAME         | eth0:1                  | eth0
          NCCL_SOCKET_IFNAME         | =                       | ''
          NCCL_COMM_ID               | node1                   | node1:65535
          NCCL_COMM_ID               | [fd00::1]:80/           | [fd00::1]:80
          """)
  void oneWarningNamesTheValueAndWhatIsUsed(String name, String value, String used) {
    Setting<?> setting =
        Settings.ALL.stream().filter(each -> each.name().equals(name)).findAny().orElseThrow();
    Settings settings = with(name, value);
    assertThat(settings.effectiveText(setting)).isEqualTo(used);
    assertThat(settings.find(setting))
        .usingRecursiveComparison()
        .isEqualTo(with(name, used).find(setting));
    assertThat(settings.warnings())
        .singleElement()
        .asString()
        .startsWith(name + "=" + value)
        .contains(used.isEmpty() ? ". Using " : ". Using " + name + "=" + used);
    assertThat(with(name, used).warnings()).isEmpty();
  }

  @Test
  void noTextMakesASettingOfNcclThrowExceptAnAddress() {
    List<String> texts =
        List.of(
            "-1",
            "-2",
            "0",
            "08",
            "0x",
            "1e99",
            "9".repeat(30),
            "-" + "9".repeat(12),
            "true",
            "^",
            "^,",
            "=",
            ":",
            ";:;",
            ",",
            "a b",
            "^=:1",
            "\"1\"",
            "%s",
            "\u0663",
            "a\nb");
    for (Setting<?> setting : Settings.ALL) {
      if (setting.name().startsWith("NCCL_") && setting != Settings.COMM_ID) {
        for (String text : texts) {
          Settings settings = with(setting.name(), text);
          var _ = settings.find(setting);
          assertThat(settings.warnings()).as(setting.name() + "=" + text).hasSizeLessThan(2);
        }
      }
    }
  }

  @Test
  void anExcludedAdapterStaysExcludedAmongIncludedOnes() {
    AdapterNames names = with("NCCL_IB_HCA", "mlx5,^mlx5_1:2,^mlx5_2").get(Settings.IB_HCA);
    assertThat(names.allows("mlx5_1", 1)).isTrue();
    assertThat(names.allows("mlx5_1", 2)).isFalse();
    assertThat(names.allows("efa0", 1)).isFalse();
    assertThat(names.allowsAnyPort("mlx5_1")).isTrue();
    assertThat(names.allowsAnyPort("mlx5_2")).isFalse();
  }

  @ParameterizedTest
  @CsvSource({
    "NCCL_MNNVL_ENABLE, 1, 0",
    "NCCL_TUNER_PLUGIN, ofi, NONE",
    "NCCL_SOCKET_RCVBUF, 4096, -0x1"
  })
  void aHarmlessValueGivesNoWarning(String name, String other, String same) {
    assertThat(UnsupportedSettings.BETWEEN_MACHINES.warnings(with(name, other))).hasSize(1);
    assertThat(UnsupportedSettings.BETWEEN_MACHINES.warnings(with(name, same))).isEmpty();
  }

  private static Settings with(String name, String value) {
    return Settings.unchecked(Map.of("NCCL_CONF_FILE", "/dev/null"), Map.of(name, value));
  }
}
