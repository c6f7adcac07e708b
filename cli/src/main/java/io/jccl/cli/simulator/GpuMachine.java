package io.jccl.cli.simulator;

import io.jccl.net.NearestAdapters;
import io.jccl.net.NearestAdapters.AdapterCandidate;
import io.jccl.peers.Rails;
import io.jccl.peers.RankLayout;
import io.jccl.topology.Nic;
import io.jccl.topology.PeerRate;
import io.jccl.topology.Topology;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;

/**
 * One of the identical machines of a simulated cluster, with a rank on each GPU.
 *
 * @param adapterOfGpu for each GPU, the index of the adapter that it sends through
 * @param megabits the rate of an adapter; 0 if unknown
 */
public record GpuMachine(
    PeerRate peerRate, int adapters, List<Integer> adapterOfGpu, int megabits) {
  /** The 18 NVLinks of an H100. */
  private static final PeerRate ON_A_SWITCH = new PeerRate(false, 450);

  /** Describes GPUs on an NVSwitch, each with an adapter of its own. */
  public static GpuMachine onASwitch(int gpus) {
    return new GpuMachine(ON_A_SWITCH, gpus, IntStream.range(0, gpus).boxed().toList(), 0);
  }

  /** Describes the first GPUs of a topology, which choose their adapters as a job's ranks do. */
  public static GpuMachine of(Topology topology, int gpus) {
    PeerRate peerRate = PeerRate.of(topology, topology.allGpus().subList(0, gpus));
    List<Nic> nics = usableNics(topology);
    if (nics.isEmpty()) {
      return new GpuMachine(peerRate, 1, Collections.nCopies(gpus, 0), 0);
    }
    List<AdapterCandidate> candidates =
        IntStream.range(0, nics.size())
            .mapToObj(
                i ->
                    new AdapterCandidate(
                        "" + i, nics.get(i).megabits(), _ -> Optional.of(nics.get(i))))
            .toList();
    List<NearestAdapters> nearest =
        topology.gpus().stream()
            .limit(gpus)
            .map(gpu -> NearestAdapters.among(candidates, topology, gpu.busId()))
            .toList();
    Rails rails = new Rails(RankLayout.oneMachine(gpus), nearest::get);
    List<Integer> adapterOfGpu =
        IntStream.range(0, gpus)
            .mapToObj(gpu -> Integer.valueOf(rails.of(gpu).orElseThrow()))
            .toList();
    return new GpuMachine(peerRate, nics.size(), adapterOfGpu, nics.getFirst().megabits());
  }

  /** Whether a topology has a usable adapter. If not, a machine is taken to have one. */
  public static boolean listsAdapters(Topology topology) {
    return !usableNics(topology).isEmpty();
  }

  /** A job prefers RDMA ports, and keeps the fastest. */
  private static List<Nic> usableNics(Topology topology) {
    List<Nic> up = topology.nics().stream().filter(nic -> !nic.isDown() && !nic.virtual()).toList();
    boolean hasRdma = up.stream().anyMatch(Nic::isRdma);
    List<Nic> preferred = up.stream().filter(nic -> nic.isRdma() == hasRdma).toList();
    int fastest = preferred.stream().mapToInt(Nic::megabits).max().orElse(0);
    return preferred.stream().filter(nic -> nic.megabits() == fastest).toList();
  }

  /** Returns the same machine, with GPUs that send so many bytes per second to each other. */
  public GpuMachine withPeerRate(double bytesPerSecond) {
    PeerRate rate = new PeerRate(peerRate.isPcie(), bytesPerSecond / 1e9);
    return new GpuMachine(rate, adapters, adapterOfGpu, megabits);
  }

  public int gpus() {
    return adapterOfGpu.size();
  }

  /** Returns how many adapters some GPU sends through. */
  public int adaptersInUse() {
    return Set.copyOf(adapterOfGpu).size();
  }

  /** Returns the most GPUs that share an adapter. */
  public int gpusPerAdapter() {
    return adapterOfGpu.stream()
        .mapToInt(adapter -> Collections.frequency(adapterOfGpu, adapter))
        .max()
        .orElseThrow();
  }
}
