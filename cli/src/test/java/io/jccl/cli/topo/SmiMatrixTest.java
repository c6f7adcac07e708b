package io.jccl.cli.topo;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.junit.jupiter.api.Named.named;

import io.jccl.topology.Gpu;
import io.jccl.topology.Nic;
import io.jccl.topology.PcieDevice;
import io.jccl.topology.Topology;
import java.util.Locale;
import java.util.Optional;
import java.util.stream.Stream;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

class SmiMatrixTest {
  private static final String CLEAN =
      """
      \tGPU0\tGPU1\tGPU2\tNIC0\tNIC1\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID
      GPU0\t X \tNV2\tSYS\tPIX\tSYS\t0-3,8-11\t0\t\tN/A
      GPU1\tNV2\t X \tSYS\tNODE\tSYS\t0-3,8-11\t0\t\tN/A
      GPU2\tSYS\tSYS\t X \tSYS\tPHB\t4-7\t1\t\tN/A
      NIC0\tPIX\tNODE\tSYS\t X \tSYS
      NIC1\tSYS\tSYS\tPHB\tSYS\t X

      Legend:
        X    = Self

      NIC Legend:
        NIC0: mlx5_4
        NIC1: mlx5_bond_0
      """;

  static Stream<Named<String>> pastes() {
    return Stream.of(
        named("clean", CLEAN),
        named("Windows", "\uFEFF" + CLEAN.replace("\n", "\r\n")),
        named("spaces", CLEAN.replace("\t", "   ").indent(4)),
        named("web page", CLEAN.replace('\t', '\u00A0').replace("\n", "\n\n")),
        named("lower case", CLEAN.toLowerCase(Locale.ROOT)),
        named("colour", CLEAN.replaceFirst("GPU0(.*)", "\033[4mGPU0$1\033[0m")),
        named("colour without escapes", CLEAN.replaceFirst("GPU0(.*)", "[4mGPU0$1[0m")),
        named("title and tput", "\033]0;me@box: ~\007" + CLEAN.replace("\n", "\033(B\033[m\n")),
        named("prompts", "me@box:~$ nvidia-smi topo -m\n" + CLEAN + "me@box:~$ "),
        named("Markdown", CLEAN.replaceAll("(?m)^|\t", " | ")),
        named("spreadsheet", CLEAN.replace("0-3,8-11", "\"0-3,8-11\"").replace('\t', ',')),
        named("quoted mail", CLEAN.replaceAll("(?m)^", "> ")),
        named("a log line within", CLEAN.replace("\nGPU2", "\nh:1:1 [0] NCCL INFO GPU2 ok\nGPU2")),
        named("two ranks", CLEAN.replaceAll("(?m)^.+", "[1,0]<stdout>:$0\n[1,1]<stdout>:$0")),
        named("logger", CLEAN.replaceAll("(?m)^", "12:00:01,250 [main, rank0] ")),
        named("tabs lost between cells", CLEAN.replaceAll("(NIC0|PIX|NV2)\t(NIC1|SYS)", "$1$2")),
        named("tabs lost before cores", CLEAN.replaceAll("\t(CPU|0-3|4-7)", "$1")),
        named(
            "pdsh",
            CLEAN
                .replaceAll("(?m)^.+", "a: $0\nb: $0")
                .replace("a: GPU1", "b: GPU1 PIX X SYS NODE SYS\na: GPU1")),
        named("one message of a logger", "INFO: " + CLEAN),
        named("srun", CLEAN.replaceAll("(?m)^", " 3: ")),
        named("old driver", CLEAN.replace("SYS", "SOC")));
  }

  @ParameterizedTest
  @MethodSource("pastes")
  void pastingDoesNotChangeTheResult(String text) {
    Topology machine = TestMatrices.read(text);
    assertThat(JsonReport.routeNames(machine))
        .map(row -> String.join(" ", row))
        .containsExactly(
            "X NV2 SYS PIX SYS",
            "NV2 X SYS NODE SYS",
            "SYS SYS X SYS PHB",
            "PIX NODE SYS X SYS",
            "SYS SYS PHB SYS X");
    assertThat(machine.gpus())
        .map(gpu -> gpu.node().numa().orElseThrow() + " " + gpu.node().cores())
        .containsExactly("0 0-3,8-11", "0 0-3,8-11", "1 4-7");
    assertThat(machine.gpus())
        .flatMap(gpu -> TopologyQueries.nearestNics(machine, gpu))
        .map(Nic::name)
        .containsExactly("mlx5_4", "mlx5_4", "mlx5_bond_0");
    assertThat(machine.devices()).map(PcieDevice::label).startsWith("GPU0").endsWith("NIC1");
  }

  @Test
  void missingValuesAreUnknown() {
    Topology machine = TestMatrices.read("GPU0 CPU Affinity NUMA Affinity\nGPU0 X N/A N/A");
    Gpu gpu = machine.gpus().getFirst();
    assertThat(gpu.node().numa()).isEqualTo(Optional.empty());
    assertThat(gpu.node().cores()).isEmpty();
    assertThat(gpu.pcie().isKnown()).isFalse();
    assertThat(TopologyQueries.ringBandwidth(machine, machine.allGpus())).isEmpty();
  }

  @ParameterizedTest
  @CsvSource({"1 N/A, 1", "0-1 N/A,", "'1,19-25 18', 1", "N/A 2,"})
  void numaListGivesANodeOnlyIfTheOthersAreGpuMemory(String columns, Integer node) {
    Topology machine =
        TestMatrices.read("GPU0 CPU Affinity NUMA Affinity GPU NUMA ID\nGPU0 X 0-71 " + columns);
    assertThat(machine.gpus().getFirst().node().numa()).isEqualTo(Optional.ofNullable(node));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '"',
      textBlock =
          """
          GPU0 GPU1                             | :1: the matrix is cut short
          GPU0 GPU1/GPU0 X NV1                  | :2: the matrix is cut short: the row of GPU1
          GPU0 GPU1/GPU0 X NV1/GPU1 NV1         | :3: the row of GPU1 is cut short
          GPU0 GPU1/GPU0 X NV1 SYS/GPU1 NV1 X   | :2: the row of GPU0 is too long
          GPU0 GPU1/GPU0 X NV1/GPU1 NV2 X       | :3: the matrix is asymmetric: GPU1 to GPU0 is NV2
          GPU0 GPU1/GPU0 X XGMI/GPU1 XGMI X     | :2: 'XGMI' is not a path
          GPU0 GPU1/GPU0 NV1 X/GPU1 X NV1       | :2: the row of GPU0 needs one X
          GPU0 GPU0/GPU0 X NV1                  | :1: the header names a device twice
          $ tail/GPU0 X NV1/GPU1 NV1 X          | :2: the matrix lacks its header
          GPU0 GPU1/GPU0 X OK/GPU1 OK X         | :1: this is the peer-to-peer status
          GPU0 GPU1/GPU0 X CNS/GPU1 CNS X       | :1: this is the peer-to-peer status
          host:1:1 [0] NCCL INFO Init COMPLETE  | : it contains no topology
          //                                    | : it is empty
          """)
  void badInputNamesTheLineAndCause(String lines, String message) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> TestMatrices.read(lines.replace('/', '\n')))
        .withMessageStartingWith("topology" + message);
  }

  @Test
  void otherXmlIsNeitherFormat() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> TestMatrices.read("<html><body/></html>"))
        .withMessageStartingWith("topology: it contains no topology");
  }

  @Test
  void matrixTruncatedAnywhereIsRejected() {
    for (int end = 0; end < CLEAN.indexOf(" X\n") + 2; end++) {
      String start = CLEAN.substring(0, end);
      assertThatIllegalArgumentException().as(start).isThrownBy(() -> TestMatrices.read(start));
    }
  }

  @Test
  void limitsAreEnforced() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> TestMatrices.read(TestMatrices.matrix(65, (_, _) -> 0)))
        .withMessageContaining("over 64 GPUs");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> TestMatrices.read(CLEAN + " ".repeat(4 << 20)))
        .withMessageContaining("over 4 MB");
  }
}
