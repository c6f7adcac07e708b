package io.jccl.cli.topo;

import static io.jccl.cli.topo.Phrases.count;
import static io.jccl.cli.topo.Phrases.join;
import static io.jccl.cli.topo.Phrases.number;

import io.jccl.cli.text.Printable;
import io.jccl.topology.Bandwidth;
import io.jccl.topology.Channels;
import io.jccl.topology.Gpu;
import io.jccl.topology.Nic;
import io.jccl.topology.PcieDevice;
import io.jccl.topology.Route;
import io.jccl.topology.Topology;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/** Formats a topology analysis for the terminal. */
public final class TextReport {
  /** The fraction of the NVLink bandwidth that a healthy large all-reduce reaches. */
  private static final double HEALTHY_FRACTION = 0.8;

  private static final int MAX_ORDERS = 8;

  private final TopologyAnalysis analysis;
  private final Topology topology;

  private TextReport(TopologyAnalysis analysis) {
    this.analysis = analysis;
    topology = analysis.topology();
  }

  public static String of(TopologyAnalysis analysis) {
    return new TextReport(analysis).text();
  }

  private String text() {
    List<Object> parts = new ArrayList<>();
    parts.add(analysis.name() + ": " + Phrases.inventory(topology));
    if (!topology.gpus().isEmpty()) {
      parts.add(matrix());
      parts.add(gpus());
    }
    if (topology.nics().stream().anyMatch(TextReport::hasDetails)) {
      parts.add(nics());
    }
    if (topology.gpus().size() > 1) {
      parts.add(findings());
    } else if (topology.unidentified().isEmpty()) {
      parts.add(
          topology.gpus().isEmpty()
              ? "With no GPU there are no rings to choose. Ranks on one machine share memory."
              : "With one GPU there are no rings to choose.");
    }
    analysis.notes().forEach(note -> parts.add(Printable.of(note)));
    return join(parts, "\n\n");
  }

  /** Formats the matrix without virtual interfaces, of which a container host has dozens. */
  private TextColumns matrix() {
    List<PcieDevice> devices = topology.devices();
    List<Integer> shown =
        IntStream.range(0, devices.size())
            .filter(i -> !(devices.get(i) instanceof Nic nic && nic.virtual()))
            .boxed()
            .toList();
    TextColumns matrix = new TextColumns();
    List<String> header = new ArrayList<>(List.of(""));
    shown.forEach(column -> header.add(devices.get(column).label()));
    matrix.add(header);
    for (int row : shown) {
      List<String> cells = new ArrayList<>(List.of(devices.get(row).label()));
      shown.forEach(column -> cells.add(topology.route(row, column).toString()));
      matrix.add(cells);
    }
    return matrix;
  }

  private TextColumns gpus() {
    TextColumns table = new TextColumns();
    table.add("", "Model", "Bus id", "Slot", "NUMA", "Cores", "Nearest NICs");
    for (Gpu gpu : topology.gpus()) {
      String model = gpu.model().isEmpty() && gpu.sm() > 0 ? "sm " + gpu.sm() : gpu.model();
      table.add(
          gpu.label(), model, gpu.busId(), slot(gpu), numa(gpu), gpu.node().cores(), nearest(gpu));
    }
    return table;
  }

  private String nearest(Gpu gpu) {
    List<Nic> nics = TopologyQueries.nearestNics(topology, gpu);
    if (nics.isEmpty()) {
      return "";
    }
    List<PcieDevice> devices = topology.devices();
    Route route = topology.route(devices.indexOf(gpu), devices.indexOf(nics.getFirst()));
    return join(nics.stream().map(Nic::name).distinct().toList(), " ") + " (" + route + ")";
  }

  private static boolean hasDetails(Nic nic) {
    return !nic.name().equals(nic.label()) || !nic.busId().isEmpty() || nic.virtual();
  }

  private TextColumns nics() {
    TextColumns table = new TextColumns();
    table.add("", "Name", "RDMA port", "Rate", "State", "Bus id", "Slot", "NUMA");
    for (Nic nic : topology.nics()) {
      table.add(
          nic.label(),
          nic.name().equals(nic.label()) ? "" : nic.name(),
          nic.isRdma() ? "" + nic.port() : "",
          nic.megabits() > 0 ? number(nic.megabits() / 1000.0) + " Gb/s" : "",
          nic.state(),
          nic.virtual() ? "none" : nic.busId(),
          slot(nic),
          numa(nic));
    }
    return table;
  }

  private static String slot(PcieDevice device) {
    return device.pcie().isKnown() ? device.pcie().toString() : "";
  }

  private static String numa(PcieDevice device) {
    return device.node().numa().map(String::valueOf).orElse("");
  }

  private TextColumns findings() {
    TextColumns table = new TextColumns();
    GpuConnectivity connectivity = analysis.connectivity();
    table.add("Wiring", connectivity.kind() + ": " + connectivity.description());
    List<String> pairs = new ArrayList<>();
    connectivity.pairs().forEach((route, count) -> pairs.add(count + " " + route));
    table.add("Pairs", join(pairs, ", "));
    Channels rings = analysis.ringsAndTrees().rings();
    table.add(count(rings.orders().size(), "ring"), orders(rings, " "));
    Channels trees = analysis.ringsAndTrees().trees();
    table.add(count(trees.orders().size(), "tree"), orders(trees, " > "));
    Bandwidth bandwidth = rings.bandwidth().orElseThrow();
    table.add("Bandwidth", bandwidthLines(bandwidth));
    table.add("Weakest link", bandwidth.bottleneck() + analysis.nvLinkCaveat());
    for (Channels best : analysis.best()) {
      List<Integer> gpus = analysis.gpuNumbers(TopologyAnalysis.members(best));
      String rate =
          best.bandwidth()
              .map(b -> " (" + Phrases.rate(b) + analysis.nvLinkCaveat() + ")")
              .orElse("");
      table.add("Best " + count(gpus.size(), "GPU"), join(gpus, ",") + rate);
    }
    return table;
  }

  private List<String> orders(Channels channels, String separator) {
    List<String> lines = new ArrayList<>();
    Phrases.countOrders(channels.orders())
        .forEach(
            (order, times) ->
                lines.add(Phrases.order(analysis.gpuNumbers(order), separator, times)));
    if (lines.size() > MAX_ORDERS) {
      lines.subList(MAX_ORDERS, lines.size()).clear();
      lines.add("and more, which --json lists");
    }
    return lines;
  }

  private List<String> bandwidthLines(Bandwidth bandwidth) {
    List<String> lines = new ArrayList<>();
    boolean nvLink = bandwidth.nvLinks() > 0;
    if (!topology.knowsNvLinks()) {
      lines.add("unknown, since NVLink may join the GPUs; without it, " + Phrases.rate(bandwidth));
    } else if (bandwidth.rate().isPresent()) {
      String healthy = number(HEALTHY_FRACTION * bandwidth.rate().getAsDouble());
      lines.add(
          Phrases.rate(bandwidth)
              + " one way; "
              + (nvLink
                  ? "expect a bus bandwidth of " + healthy + " GB/s or more for large calls"
                  : "the bus bandwidth of large calls stays below that"));
    } else if (nvLink) {
      lines.add(
          Phrases.rate(bandwidth)
              + "; the GB/s are unknown, since the rate of a link is not given");
      lines.add(
          "One way, that is %s GB/s with the links of V100 to H100, and %s with those of B200."
              .formatted(
                  number(bandwidth.nvLinks() * Gpu.nvLinkRate(90)),
                  number(bandwidth.nvLinks() * Gpu.nvLinkRate(100))));
    } else {
      lines.add("unknown: the rings take PCIe, and not every link's rate is given");
    }
    if (bandwidth.farthest().kind() == Route.RouteKind.SYS) {
      lines.add("The rings cross between NUMA nodes, at an unknown rate that is often lower.");
    }
    return lines;
  }
}
