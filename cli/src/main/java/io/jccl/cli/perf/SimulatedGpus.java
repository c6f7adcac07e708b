package io.jccl.cli.perf;

import static io.jccl.cli.perf.SimulationOptions.describeRate;

import io.jccl.cli.simulator.GpuMachine;
import io.jccl.cli.simulator.GpuSimulator;
import io.jccl.plan.ClusterShape;
import io.jccl.plan.NetworkModel;
import io.jccl.plan.Plan;
import io.jccl.plan.Planner;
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
    GpuSimulator simulator, GpuMachine machine, int machines, double adapterRate, double latency)
    implements SimulatedCluster {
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
    return List.of(
        "A machine has %d GPUs, and %d adapters of %.4g Gbit/s and %.4g us latency"
            .formatted(
                machine.gpus(), machine.adapters(), adapterRate / NetworkModel.GBIT, latency * 1e6),
        "Inside a machine, each GPU sends %s over %s (--inside)"
            .formatted(describeRate(peerRate()), machine.peerRate().isPcie() ? "PCIe" : "NVLink"));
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
