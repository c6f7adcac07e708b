package io.jccl.cuda.connect;

import static java.util.Objects.requireNonNull;

import io.jccl.cuda.driver.GpuContext;
import io.jccl.peers.Peers;
import io.jccl.peers.Rails;
import io.jccl.settings.PathType;
import io.jccl.settings.Settings;
import io.jccl.topology.Topology;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.IntPredicate;

/**
 * A local peer's GPU, in whose memory a rank keeps what it sends on that peer's rail, as in NCCL's
 * PXN. The rank's kernels write there across NVLink, and the rail's adapter reads there by
 * GPUDirect. The memory and the link belong to the sender, so the peer takes no part.
 *
 * @param rank the peer
 * @param ordinal the GPU's ordinal in this process
 */
record RailGpu(int rank, String rail, int ordinal, String busId) {
  /**
   * Returns the GPUs of those local peers that are {@code eligible}, if this process sees them and
   * its own GPU has NVLink to them.
   */
  static List<RailGpu> find(
      GpuInitContext context, List<GpuPeerInfo> peerInfos, IntPredicate eligible) {
    Settings settings = context.settings();
    if (settings.get(Settings.PXN_DISABLE)) {
      return List.of();
    }
    Peers peers = context.peers();
    Rails rails = requireNonNull(peers.remotePeers()).rdmaRails();
    String ownBusId = peerInfos.get(peers.rank()).busId();
    List<RailGpu> found = new ArrayList<>();
    for (int peer : peers.layout().ranksOnMachineOf(peers.rank())) {
      String busId = peerInfos.get(peer).busId();
      if (eligible.test(peer)
          && rails.of(peer).isPresent()
          && Topology.detect(settings)
              .pathType(ownBusId, busId)
              .equals(Optional.of(PathType.NVL))) {
        GpuContext.ordinalOf(busId)
            .ifPresent(
                gpu -> found.add(new RailGpu(peer, rails.of(peer).orElseThrow(), gpu, busId)));
      }
    }
    return found;
  }
}
