package io.jccl.topology;

import static java.util.stream.Collectors.joining;

import java.util.List;
import java.util.function.IntBinaryOperator;
import java.util.stream.IntStream;

/** Builds topologies for tests from the number of NVLinks between each pair of GPUs. */
final class TestTopologies {
  /**
   * Two fully connected groups of four, with each GPU also linked to its counterpart in the other
   * group. Every GPU has six links.
   */
  static final IntBinaryOperator CUBE_MESH =
      (a, b) ->
          switch (a ^ b) {
            case 1 -> a % 4 < 2 ? 1 : 2;
            case 2 -> 1;
            case 3 -> 2;
            case 4 -> a % 4 < 2 ? 2 : 1;
            default -> 0;
          };

  static final IntBinaryOperator BRIDGED_PAIRS = (a, b) -> (a ^ b) == 1 ? 4 : 0;

  private TestTopologies() {}

  static Topology read(String xml) {
    return Topology.fromXml(new InputFile("topology", xml)).orElseThrow();
  }

  /** NCCL's XML for V100s, with half of the GPUs and a two-port NIC on each of two NUMA nodes. */
  static String xml(int gpus, IntBinaryOperator links) {
    StringBuilder text = new StringBuilder("<system version=\"1\">\n");
    for (int node = 0; node < 2; node++) {
      text.append("<cpu numaid=\"%d\" affinity=\"%x\">\n".formatted(node, 0xff << (8 * node)));
      for (int gpu = node * gpus / 2; gpu < (node + 1) * gpus / 2; gpu++) {
        text.append(gpu(gpu, gpus, links));
      }
      text.append(
          """
          <pci busid="0001:0%1$d:00.0"><nic>
            <net name="ib%1$da" port="1" speed="100000"/><net name="ib%1$db" port="1" speed="100000"/>
          </nic></pci></cpu>
          """
              .formatted(node));
    }
    return text + "</system>\n";
  }

  private static String gpu(int gpu, int gpus, IntBinaryOperator links) {
    return """
    <pci busid="%s" link_speed="8 GT/s" link_width="16"><gpu dev="%d" sm="70">%s</gpu></pci>
    """
        .formatted(
            busId(gpu),
            gpu,
            IntStream.range(0, gpus)
                .filter(peer -> peer != gpu && links.applyAsInt(gpu, peer) > 0)
                .mapToObj(peer -> nvLink(peer, links.applyAsInt(gpu, peer)))
                .collect(joining()));
  }

  private static String nvLink(int peer, int count) {
    return "<nvlink target=\"%s\" count=\"%d\" tclass=\"0x030200\"/>".formatted(busId(peer), count);
  }

  static String busId(int gpu) {
    return "0000:%02x:00.0".formatted(0x1a + gpu);
  }

  /** Returns the rows of a topology's matrix, such as {@code X NV2 SYS}. */
  static List<String> rows(Topology topology) {
    int size = topology.devices().size();
    return IntStream.range(0, size)
        .mapToObj(
            a ->
                IntStream.range(0, size)
                    .mapToObj(b -> "" + topology.route(a, b))
                    .collect(joining(" ")))
        .toList();
  }
}
