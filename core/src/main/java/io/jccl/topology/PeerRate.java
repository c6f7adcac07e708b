package io.jccl.topology;

import java.util.List;

/**
 * How fast each of some GPUs of a machine can send, while all send to all others at once.
 *
 * @param isPcie whether some of them are known not to be joined by NVLink
 * @param gigabytes the rate in GB/s
 */
public record PeerRate(boolean isPcie, double gigabytes) {
  /** For ranks that share a GPU, or whose links are unknown: the NVLinks of an A100. */
  public static final PeerRate DEFAULT = new PeerRate(false, 300);

  public static PeerRate of(Topology topology, List<Integer> gpus) {
    if (gpus.size() < 2 || !topology.knowsNvLinks()) {
      return DEFAULT;
    }
    boolean isPcie =
        gpus.stream()
            .anyMatch(a -> gpus.stream().anyMatch(b -> a < b && !topology.route(a, b).isNvLink()));
    return new PeerRate(isPcie, new LinkGraph(topology, gpus).allToAllBandwidth());
  }
}
