package io.jccl.cli.topo;

import static java.util.stream.Collectors.counting;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.joining;

import io.jccl.topology.Bandwidth;
import io.jccl.topology.Nic;
import io.jccl.topology.Topology;
import java.math.BigDecimal;
import java.math.RoundingMode;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Formats the phrases that the text report and the drawing share. */
final class Phrases {
  private Phrases() {}

  static String count(long count, String noun) {
    return count == 0 ? "no " + noun : count + " " + noun + (count == 1 ? "" : "s");
  }

  /** Formats a number with at most one decimal. */
  static String number(double value) {
    BigDecimal rounded = BigDecimal.valueOf(value).setScale(1, RoundingMode.HALF_UP);
    return rounded.stripTrailingZeros().toPlainString();
  }

  static String join(List<?> items, String separator) {
    return items.stream().map(String::valueOf).collect(joining(separator));
  }

  static String order(List<Integer> gpus, String separator, long times) {
    return join(gpus, separator) + (times > 1 ? "  x" + times : "");
  }

  /** Counts how often each order occurs. */
  static Map<List<Integer>, Long> countOrders(List<List<Integer>> orders) {
    return orders.stream().collect(groupingBy(order -> order, LinkedHashMap::new, counting()));
  }

  /** Summarizes the devices, as in {@code 8 GPUs, 4 NICs with 8 ports}. */
  static String inventory(Topology topology) {
    if (topology.devices().isEmpty() && !topology.unidentified().isEmpty()) {
      return count(topology.unidentified().size(), "PCI device") + " of unknown kind";
    }
    List<Nic> nics = topology.nics();
    long cards =
        nics.stream().map(nic -> nic.busId().isEmpty() ? nic : nic.busId()).distinct().count();
    long virtualNics = nics.stream().filter(Nic::virtual).count();
    return count(topology.gpus().size(), "GPU")
        + ", "
        + count(cards, "NIC")
        + (cards < nics.size() ? " with " + nics.size() + " ports" : "")
        + (virtualNics > 0 ? " (" + virtualNics + " virtual or not on PCI)" : "");
  }

  /**
   * Formats a bandwidth in GB/s if that is known, and otherwise as a number of NVLinks or the worst
   * PCIe path.
   */
  static String rate(Bandwidth bandwidth) {
    if (bandwidth.rate().isPresent()) {
      return number(bandwidth.rate().getAsDouble()) + " GB/s";
    }
    double links = bandwidth.nvLinks();
    return links > 0
        ? number(links) + (links == 1 ? " NVLink" : " NVLinks") + " wide"
        : "PCIe, at worst " + bandwidth.farthest();
  }
}
