package io.jccl.cli.perf;

import static io.jccl.cli.perf.SimulationOptions.describeRate;

import io.jccl.cli.simulator.GpuMachine;
import io.jccl.cli.simulator.GpuSimulator;
import io.jccl.cli.text.Units;
import io.jccl.plan.ClusterShape;
import io.jccl.plan.NetworkModel;
import io.jccl.plan.Plan;
import io.jccl.plan.Planner;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * A simulated cluster with a rank on each GPU.
 *
 * @param adapterRate in bytes per second
 * @param latency in seconds
 */
record SimulatedGpus(
    GpuSimulator simulator,
    GpuMachine machine,
    int machines,
    double adapterRate,
    double latency,
    Assumed assumed,
    boolean usesWinners)
    implements SimulatedCluster {
  /** Which values are defaults, because neither a flag nor a file gives them. */
  record Assumed(boolean adapters, boolean adapterRate, boolean latency, boolean peerRate) {}

  @Override
  public ClusterShape shape() {
    return ClusterShape.uniform(machines, machine.gpus());
  }

  @Override
  public Planner planner() {
    return simulator.planner();
  }

  @Override
  public double seconds(Plan plan, long bytes) {
    return simulator.seconds(plan, bytes);
  }

  @Override
  public List<String> assumptions() {
    List<String> lines = new ArrayList<>();
    int idle = machine.adapters() - machine.adaptersInUse();
    lines.add(
        "A machine uses %s and %s%s%s"
            .formatted(
                Units.count(machine.gpus(), "GPU"),
                Units.count(machine.adaptersInUse(), "adapter"),
                idle > 0 ? " of its " + machine.adapters() + ", since a GPU sends through one" : "",
                assumed.adapters ? " (assumed; NCCL_TOPO_FILE)" : ""));
    lines.add(
        "An adapter sends %.4g Gbit/s %s, with %.4g us latency %s"
            .formatted(
                adapterRate / NetworkModel.GBIT,
                source("--bandwidth", assumed.adapterRate),
                latency * 1e6,
                source("--latency", assumed.latency)));
    if (machine.gpus() > 1) {
      lines.add(
          "Inside a machine, each GPU sends %s over %s %s"
              .formatted(
                  describeRate(peerRate()),
                  machine.peerRate().isPcie() ? "PCIe, since not all pairs have NVLink" : "NVLink",
                  source("--inside", assumed.peerRate)));
    }
    return lines;
  }

  private static String source(String flag, boolean isAssumed) {
    return isAssumed ? "(assumed; " + flag + ")" : "(" + flag + ")";
  }

  private double peerRate() {
    return 1e9 * machine.peerRate().gigabytes();
  }

  @Override
  public Map<String, Object> parameters() {
    Map<String, Object> parameters = new LinkedHashMap<>();
    parameters.put("device", "cuda");
    parameters.put("bandwidth_gbit", adapterRate / NetworkModel.GBIT);
    parameters.put("latency_us", latency * 1e6);
    parameters.put("inside_gbit", peerRate() / NetworkModel.GBIT);
    return parameters;
  }

  @Override
  public Map<String, Object> details(Plan plan, long bytes) {
    GpuSimulator.Counts counts = simulator.counts(plan, bytes);
    Map<String, Object> details = new LinkedHashMap<>();
    details.put("blocks", counts.blocks());
    details.put("chunk_bytes", counts.chunkBytes());
    details.put("nic_bytes", counts.adapterBytes());
    return details;
  }
}
