package io.jccl.cli.nccl;

import static java.util.Comparator.comparingDouble;

import io.jccl.cli.explain.Line;
import io.jccl.cli.explain.LinkCapacity;
import io.jccl.cli.explain.LinkCapacity.Kind;
import io.jccl.cli.results.BenchmarkRun;
import io.jccl.cli.results.ListedRank;
import io.jccl.cli.text.Units;
import io.jccl.cli.topo.TopologyQueries;
import io.jccl.topology.Bandwidth;
import io.jccl.topology.Gpu;
import io.jccl.topology.Nic;
import io.jccl.topology.Topology;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.function.BiPredicate;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * Derives link capacities from a topology in the input, which is assumed to describe every machine
 * of a run.
 */
final class MachineTopology {
  /** The capacity of a run's links or, if it is unknown, a sentence on what is missing. */
  record CapacityLookup(Optional<LinkCapacity> links, String whatIsMissing) {
    static CapacityLookup of(LinkCapacity links) {
      return new CapacityLookup(Optional.of(links), "");
    }

    static CapacityLookup unknown(String whatIsMissing) {
      return new CapacityLookup(Optional.empty(), whatIsMissing);
    }
  }

  /**
   * The GPU models of each compute capability. An nvidia-smi matrix only counts NVLinks, so their
   * rate is derived from the model name in the benchmark's output.
   */
  private static final Map<Integer, String> MODELS_BY_SM =
      Map.of(
          60, "G?P100",
          70, "G?V100S?",
          80, "A100|A800|A30",
          86, "A40|A[456][05]00|3090",
          90, "G?H[12]00|H800|H20",
          100, "G?B[123]00");

  private final Topology topology;
  private final Line first;
  private final Map<List<Integer>, Optional<Bandwidth>> rings = new HashMap<>();

  MachineTopology(Topology topology, Line first) {
    this.topology = topology;
    this.first = first;
  }

  Line first() {
    return first;
  }

  /**
   * Returns the capacity for a run. {@code nics} is the capacity of the NICs that the log shows in
   * use.
   */
  CapacityLookup capacityFor(BenchmarkRun run, boolean usesNetwork, Optional<LinkCapacity> nics) {
    if (!run.listsAllRanks()) {
      return CapacityLookup.unknown(
          "the benchmark's list of devices is missing or has gaps, so its GPUs are unknown.");
    }
    List<ListedRank> all = run.listedRanks();
    List<ListedRank> ranks =
        all.stream().filter(s -> s.host().equals(all.getFirst().host())).toList();
    List<Integer> gpus = gpusOf(ranks);
    if (gpus.size() < ranks.size()) {
      return CapacityLookup.unknown(
          "the benchmark's %s on a host cannot be found among the topology's %d."
              .formatted(Units.count(ranks.size(), "GPU"), topology.gpus().size()));
    }
    CapacityLookup intraMachine = intraMachine(gpus, ranks.getFirst().model());
    if (!usesNetwork) {
      return intraMachine;
    }
    return nics.or(() -> networkCapacity(gpus))
        .flatMap(
            net ->
                Stream.concat(Stream.of(net), intraMachine.links().stream())
                    .min(comparingDouble(LinkCapacity::rate)))
        .map(CapacityLookup::of)
        .orElseGet(
            () ->
                CapacityLookup.unknown(
                    "the run uses the network, and the topology lacks the NICs' speeds. The file of"
                        + " NCCL_TOPO_DUMP_FILE has them, as does a log with"
                        + " NCCL_DEBUG_SUBSYS=INIT,NET."));
  }

  /**
   * Finds the ranks' GPUs in the topology. It matches by bus id if both sides give one, and
   * otherwise by CUDA device number, assuming that no GPU is hidden.
   */
  private List<Integer> gpusOf(List<ListedRank> ranks) {
    if (ranks.size() == topology.gpus().size()) {
      return topology.allGpus();
    }
    List<Integer> byBus = match(ranks, MachineTopology::isOnBus);
    return byBus.size() == ranks.size()
        ? byBus
        : match(ranks, (rank, gpu) -> rank.device() == gpu.number());
  }

  private List<Integer> match(List<ListedRank> ranks, BiPredicate<ListedRank, Gpu> same) {
    return topology.allGpus().stream()
        .filter(i -> ranks.stream().anyMatch(rank -> same.test(rank, topology.gpus().get(i))))
        .toList();
  }

  private static boolean isOnBus(ListedRank rank, Gpu gpu) {
    String bus = rank.bus().toLowerCase(Locale.ROOT);
    return bus.startsWith("0x")
        ? gpu.busId().contains(":" + bus.substring(2) + ":")
        : gpu.busId().startsWith(bus + ".");
  }

  private CapacityLookup intraMachine(List<Integer> gpus, String model) {
    Optional<Bandwidth> found =
        rings.computeIfAbsent(gpus, _ -> TopologyQueries.ringBandwidth(topology, gpus));
    if (found.isEmpty()) {
      return CapacityLookup.unknown("the topology does not say whether there are NVLinks.");
    }
    Bandwidth ring = found.get();
    double rate =
        ring.rate().orElse(ring.nvLinks() * nvLinkRate(topology.gpus().getFirst(), model));
    Kind kind = ring.farthest().isNvLink() ? Kind.NVLINK : Kind.PCIE;
    return rate > 0
        ? CapacityLookup.of(new LinkCapacity(kind, rate, "limited by " + ring.bottleneck(), first))
        : CapacityLookup.unknown(
            "the limiting link is %s, whose rate the topology does not give. The file of NCCL_TOPO_DUMP_FILE does."
                .formatted(ring.bottleneck()));
  }

  /** Returns the rate of one NVLink of a GPU model; 0 if the model is unknown. */
  private static double nvLinkRate(Gpu any, String model) {
    return MODELS_BY_SM.entrySet().stream()
        .filter(names -> Pattern.compile("\\b(" + names.getValue() + ")\\b").matcher(model).find())
        .mapToDouble(
            names -> new Gpu(0, "", any.node(), any.pcie(), model, names.getKey(), 0).nvLinkRate())
        .min()
        .orElse(0);
  }

  /**
   * Returns the capacity of the NICs nearest to these GPUs, capped by that of the GPUs' PCIe links.
   */
  private Optional<LinkCapacity> networkCapacity(List<Integer> indices) {
    List<Gpu> gpus = indices.stream().map(topology.gpus()::get).toList();
    List<Nic> nics =
        gpus.stream()
            .flatMap(gpu -> TopologyQueries.nearestNics(topology, gpu).stream())
            .distinct()
            .toList();
    if (nics.isEmpty() || nics.stream().anyMatch(nic -> nic.megabits() <= 0 || nic.virtual())) {
      return Optional.empty();
    }
    LinkCapacity ports = LinkCapacity.ofNics(nics.stream().map(Nic::megabits).toList(), first);
    double slots =
        gpus.stream()
            .mapToDouble(gpu -> gpu.pcie().isKnown() ? gpu.pcie().rate() : ports.rate())
            .sum();
    return Optional.of(
        slots < ports.rate()
            ? new LinkCapacity(Kind.NETWORK, slots, "limited by the GPUs' PCIe slots", first)
            : ports);
  }
}
