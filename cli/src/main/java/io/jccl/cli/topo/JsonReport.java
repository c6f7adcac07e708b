package io.jccl.cli.topo;

import io.jccl.topology.Bandwidth;
import io.jccl.topology.Channels;
import io.jccl.topology.Gpu;
import io.jccl.topology.Nic;
import io.jccl.topology.Topology;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** The JSON form of an analysis. Unknown values are null, and devices are given by index. */
public record JsonReport(
    int version,
    List<GpuEntry> gpus,
    List<NicEntry> nics,
    List<String> unidentified,
    List<List<String>> matrix,
    String wiring,
    List<List<Integer>> rings,
    List<List<Integer>> trees,
    @Nullable Rate bandwidth,
    List<GpuSubset> best,
    List<String> notes) {

  static final int VERSION = 1;

  record GpuEntry(
      String name,
      @Nullable String model,
      @Nullable Integer sm,
      @Nullable String busId,
      @Nullable Integer numa,
      @Nullable String cores,
      List<Integer> nearestNics) {}

  record NicEntry(
      String name,
      String label,
      @Nullable String busId,
      @Nullable Integer numa,
      @Nullable Integer port,
      @Nullable Integer megabits,
      @Nullable String state,
      boolean virtual) {}

  record Rate(@Nullable Double gbPerSecond, double nvLinks, String farthest, String weakestLink) {}

  record GpuSubset(List<Integer> gpus, @Nullable Rate bandwidth) {}

  public static JsonReport of(TopologyAnalysis analysis) {
    Topology topology = analysis.topology();
    return new JsonReport(
        VERSION,
        topology.gpus().stream().map(gpu -> entry(gpu, topology)).toList(),
        topology.nics().stream().map(JsonReport::entry).toList(),
        topology.unidentified(),
        routeNames(topology),
        analysis.connectivity().kind(),
        analysis.ringsAndTrees().rings().orders(),
        analysis.ringsAndTrees().trees().orders(),
        rate(analysis.ringsAndTrees().rings(), topology),
        analysis.best().stream()
            .map(best -> new GpuSubset(TopologyAnalysis.members(best), rate(best, topology)))
            .toList(),
        analysis.notes());
  }

  static List<List<String>> routeNames(Topology topology) {
    List<Integer> all = IntStream.range(0, topology.devices().size()).boxed().toList();
    return all.stream()
        .map(a -> all.stream().map(b -> topology.route(a, b).toString()).toList())
        .toList();
  }

  private static GpuEntry entry(Gpu gpu, Topology topology) {
    return new GpuEntry(
        gpu.label(),
        nullIfUnknown(gpu.model()),
        nullIfUnknown(gpu.sm()),
        nullIfUnknown(gpu.busId()),
        gpu.node().numa().orElse(null),
        nullIfUnknown(gpu.node().cores()),
        TopologyQueries.nearestNics(topology, gpu).stream().map(topology.nics()::indexOf).toList());
  }

  private static NicEntry entry(Nic nic) {
    return new NicEntry(
        nic.name(),
        nic.label(),
        nullIfUnknown(nic.busId()),
        nic.node().numa().orElse(null),
        nullIfUnknown(nic.port()),
        nullIfUnknown(nic.megabits()),
        nullIfUnknown(nic.state()),
        nic.virtual());
  }

  private static @Nullable Rate rate(Channels rings, Topology topology) {
    Optional<Bandwidth> bandwidth = rings.bandwidth();
    if (bandwidth.isEmpty() || !topology.knowsNvLinks()) {
      return null;
    }
    Bandwidth b = bandwidth.get();
    Double rate =
        b.rate().isPresent() ? Double.valueOf(Phrases.number(b.rate().getAsDouble())) : null;
    return new Rate(rate, b.nvLinks(), b.farthest().toString(), b.bottleneck());
  }

  private static @Nullable String nullIfUnknown(String text) {
    return text.isEmpty() ? null : text;
  }

  private static @Nullable Integer nullIfUnknown(int number) {
    return number > 0 ? number : null;
  }
}
