package io.jccl.cli.nccl;

import static io.jccl.cli.nccl.NcclTestInputs.explain;
import static io.jccl.cli.nccl.NcclTestInputs.finding;
import static io.jccl.cli.nccl.NcclTestInputs.info;
import static io.jccl.cli.nccl.NcclTestInputs.problemIds;
import static io.jccl.cli.nccl.NcclTestInputs.table;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.cli.explain.RunSummary.Rating;
import java.util.List;
import org.junit.jupiter.api.Test;

/** Tests how a benchmark's bandwidth is rated against its links. */
class LinksTest {
  /** Two pairs with 4 NVLinks each, which on an A100 carry 100 GB/s. */
  private static final String PAIRS =
      """
      $ nvidia-smi topo -m
      \tGPU0\tGPU1\tGPU2\tGPU3\tCPU Affinity
      GPU0\t X \tNV4\tSYS\tSYS\t0-7
      GPU1\tNV4\t X \tSYS\tSYS\t0-7
      GPU2\tSYS\tSYS\t X \tNV4\t8-15
      GPU3\tSYS\tSYS\tNV4\t X \t8-15
      """;

  private static final String XML =
      """
      <system version="1">
        <cpu numaid="0">
          <pci busid="0000:10:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
            <gpu dev="0" sm="80" rank="0"/>
          </pci>
          <pci busid="0000:11:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="8">
            <gpu dev="1" sm="80" rank="1"/>
          </pci>
          <pci busid="0000:12:00.0" class="0x020700" link_speed="16.0 GT/s PCIe" link_width="16">
            <nic><net name="mlx5_0" dev="0" speed="100000" port="1"/></nic>
          </pci>
        </cpu>
      </system>
      """;

  @Test
  void topologyBesideOrInTheSameFile() {
    String run = runWithPeak(85);
    for (String[] files :
        new String[][] {{run, PAIRS}, {PAIRS, run}, {PAIRS + run}, {run + PAIRS}}) {
      assertThat(finding("bandwidth-healthy", files).text())
          .contains("85% of 100 GB/s", "(NV4)", "expected 80 to 100 GB/s");
      assertThat(problemIds(files)).isEmpty();
    }
  }

  @Test
  void underHalfIsABottleneck() {
    assertThat(finding("bandwidth-low", runWithPeak(49), PAIRS).toString())
        .contains("warning", "49%", "NCCL_P2P_DISABLE", "2:2: GPU0");
    assertThat(finding("bandwidth-fair", runWithPeak(51), PAIRS).text()).contains("51%");
  }

  @Test
  void runsThatCannotSaturateTheLinksAreNotRated() {
    assertThat(finding("bandwidth-unjudged", table(10, 20, 30), PAIRS).advice())
        .contains("larger sizes");
    assertThat(finding("bandwidth-unjudged", "sendrecv_perf\n" + runWithPeak(9), PAIRS).advice())
        .contains("all_reduce");
    assertThat(rating(runWithPeak(9).replaceAll("0x1.", "cpu"), PAIRS)).isNull();
  }

  @Test
  void narrowSlotOrNicIsTheLimit() {
    Rating inside = rating(runWithPeak(12), XML);
    assertThat(inside.limit()).contains("x8", "GPU1");
    assertThat(inside.rate()).isBetween(15.0, 16.0);
    Rating across = rating(onTwoHosts(runWithPeak(10)), XML);
    assertThat(across)
        .isEqualTo(new Rating("limited by a machine's 1 NIC, 100 Gb/s in total", 12.5, 7.5, 0.8));
  }

  @Test
  void linksFromALog() {
    String nics =
        info(
            "a",
            0,
            "NET/IB: [0] mlx5_0:uverbs0:1/IB provider=Mlx5 speed=200000 context=0x1 pciPath=/sys"
                + " ar=1",
            "NET/IB: [1] mlx5_1:uverbs1:1/IB provider=Mlx5 speed=400000 context=0x2 pciPath=/sys"
                + " ar=1",
            "Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/1/GDRDMA");
    assertThat(rating(nics + onTwoHosts(runWithPeak(20))).share()).isEqualTo(0.4);
    String plan =
        info(
            "a",
            0,
            "Pattern 4, crossNic 0, nChannels 4, bw 20.000000/10.000000, type NVL/PIX, sameChannels"
                + " 1");
    assertThat(rating(plan + runWithPeak(20)).rate()).isEqualTo(80);
    assertThat(rating(plan + onTwoHosts(runWithPeak(20))).rate()).isEqualTo(40);
  }

  @Test
  void missingInformationMakesTheLinksUnknown() {
    String run = runWithPeak(20);
    assertThat(
            List.of(
                finding("links-unknown", run),
                finding("links-unknown", run.replace("A100", "Z9000"), PAIRS),
                finding("links-unknown", run.replace("device  1", "device  2"), PAIRS),
                finding("links-unknown", onTwoHosts(run), PAIRS),
                finding("links-unknown", run, PAIRS, XML)))
        .map(finding -> finding.text())
        .zipSatisfy(
            List.of("nvidia-smi topo -m", "(NV4)", "(SYS)", "NICs' speeds", "several topologies"),
            (text, part) -> assertThat(text).contains(part));
  }

  @Test
  void shortenedDeviceListGivesOnlyTheRankCount() {
    String run = runWithPeak(20).replace("Rank  1", "Rank 15");
    assertThat(explain(run).runs().getFirst().title()).contains("16 ranks, NVIDIA");
    assertThat(finding("links-unknown", run, PAIRS).text()).contains("has gaps");
  }

  @Test
  void brokenTopologyGivesItsLineInTheFile() {
    String run = runWithPeak(20);
    long line = run.lines().count();
    assertThat(finding("unreadable-topology", run + XML.replace("</nic>", "</nix>")).text())
        .startsWith("1:" + (line + 10) + ": ");
    assertThat(problemIds(run, PAIRS.substring(0, PAIRS.lastIndexOf("GPU3"))))
        .containsExactly("unreadable-topology");
    assertThat(finding("unknown-input", PAIRS).text()).contains("jccl topo");
  }

  @Test
  void interleavedTopologiesCountAsOne() {
    String mixed = XML.replaceAll("(?m)^.+", "1: $0\n0: $0");
    assertThat(rating(runWithPeak(12), mixed)).isNotNull().isEqualTo(rating(runWithPeak(12), XML));
    assertThat(problemIds(runWithPeak(12), mixed)).isEmpty();
  }

  private static String runWithPeak(double peak) {
    return table(peak / 4, peak / 2, peak, peak, peak);
  }

  private static String onTwoHosts(String run) {
    return run.replace("a device  1", "b device  0");
  }

  private static Rating rating(String... files) {
    return explain(files).runs().getFirst().links();
  }
}
