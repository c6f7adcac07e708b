package io.jccl.topology;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.function.IntBinaryOperator;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ChannelSearchTest {
  @Test
  void cubeMeshHasSixRingsAndTreesUnderAnyNumbering() {
    Random random = new Random(1);
    List<Integer> numbering = new ArrayList<>(IntStream.range(0, 8).boxed().toList());
    for (int trial = 0; trial < 20; trial++, Collections.shuffle(numbering, random)) {
      IntBinaryOperator links =
          (a, b) -> TestTopologies.CUBE_MESH.applyAsInt(numbering.get(a), numbering.get(b));
      Topology mesh = TestTopologies.read(TestTopologies.xml(8, links));
      Channels rings = ChannelSearch.rings(mesh, mesh.allGpus());
      assertThat(rings.orders()).as("numbered %s", numbering).hasSize(6);
      assertThat(widthInNvLinks(rings, links, true)).isEqualTo(6);
      assertThat(rings.bandwidth().orElseThrow().rate()).hasValue(150);
      assertThat(widthInNvLinks(ChannelSearch.trees(mesh, mesh.allGpus()), links, false))
          .isEqualTo(6);
    }
  }

  /**
   * The test adds links along random rings in both directions, so twice that number of rings is
   * known to fit.
   */
  @ParameterizedTest
  @CsvSource({"5, 2", "6, 3", "8, 2", "8, 3", "12, 2", "16, 2", "16, 3"})
  void plantedRingsAreFound(int gpus, int planted) {
    Random random = new Random(gpus);
    List<Integer> order = new ArrayList<>(IntStream.range(0, gpus).boxed().toList());
    for (int trial = 0; trial < 5; trial++) {
      int[][] counts = new int[gpus][gpus];
      for (int ring = 0; ring < planted; ring++) {
        Collections.shuffle(order, random);
        for (int i = 0; i < gpus; i++) {
          counts[order.get(i)][order.get((i + 1) % gpus)]++;
          counts[order.get((i + 1) % gpus)][order.get(i)]++;
        }
      }
      IntBinaryOperator links = (a, b) -> counts[a][b];
      Topology machine = TestTopologies.read(TestTopologies.xml(gpus, links));
      Channels rings = ChannelSearch.rings(machine, machine.allGpus());
      assertThat(widthInNvLinks(rings, links, true)).isEqualTo(2 * planted);
      assertThat(rings.bandwidth().orElseThrow().nvLinks()).isEqualTo(2 * planted);
      assertThat(ChannelSearch.rings(machine, machine.allGpus())).isEqualTo(rings);
    }
  }

  @ParameterizedTest
  @CsvSource({"1", "2", "3"})
  void bridgedPairsStayTogetherAndPcieIsTheLimit(int partner) {
    Topology machine =
        TestTopologies.read(TestTopologies.xml(8, (a, b) -> (a ^ b) == partner ? 4 : 0));
    Channels rings = ChannelSearch.rings(machine, machine.allGpus());
    assertThat(rings.orders()).isNotEmpty();
    for (List<Integer> ring : rings.orders()) {
      for (int gpu : ring) {
        assertThat(Math.abs(ring.indexOf(gpu) - ring.indexOf(gpu ^ partner))).isIn(1, 7);
      }
    }
    Bandwidth bandwidth = rings.bandwidth().orElseThrow();
    assertThat(bandwidth.nvLinks()).isZero();
    assertThat(bandwidth.rate().orElseThrow())
        .as("both slots of a pair")
        .isCloseTo(31.51, within(0.01));
    assertThat(bandwidth.bottleneck()).contains("PCIe 3.0 x16").endsWith("and others like it");
  }

  @Test
  void pcieRingEntersEachNumaNodeOnceAndReportsTheNarrowSlot() {
    String narrow = "busid=\"" + TestTopologies.busId(2) + "\" link_speed=\"8 GT/s\" link_width=\"";
    String crossed = // GPUs 0 and 3 on one node, 1 and 2 on the other
        TestTopologies.xml(4, (_, _) -> 0)
            .replace("dev=\"1\"", "dev=\"x\"")
            .replace("dev=\"3\"", "dev=\"1\"")
            .replace("dev=\"x\"", "dev=\"3\"")
            .replace(narrow + "16", narrow + "4");
    Topology machine = TestTopologies.read(crossed);
    Channels rings = ChannelSearch.rings(machine, machine.allGpus());
    assertThat(rings.orders()).containsExactly(List.of(0, 3, 1, 2));
    assertThat(rings.bandwidth().orElseThrow().bottleneck())
        .isEqualTo("the PCIe 3.0 x4 link of GPU2");
  }

  /** Independently computes the channels' bandwidth in NVLinks; 0 if a hop has no NVLink. */
  static double widthInNvLinks(Channels channels, IntBinaryOperator links, boolean isRing) {
    int size = channels.orders().getFirst().size();
    int[][] load = new int[size][size];
    double share = Double.MAX_VALUE;
    for (List<Integer> order : channels.orders()) {
      assertThat(order).hasSize(size).doesNotHaveDuplicates();
      for (int i = 0; i < (isRing ? size : size - 1); i++) {
        int from = order.get(i);
        int to = order.get((i + 1) % size);
        share = Math.min(share, (double) links.applyAsInt(from, to) / ++load[from][to]);
      }
    }
    return share * channels.orders().size();
  }
}
