package io.jccl.cli.doctor;

import static java.util.Objects.requireNonNull;

import io.jccl.cli.doctor.LinkTimer.Timing;
import io.jccl.net.InterfaceSelector;
import io.jccl.net.InterfaceSelector.NetInterface;
import io.jccl.os.RdmaPort;
import io.jccl.peers.Peers;
import io.jccl.peers.RemotePeers;
import io.jccl.settings.Settings;
import io.jccl.topology.Topology;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;

/**
 * Finds the transport path that this rank used to reach a peer.
 *
 * @param onGpus whether the data was in GPU memory
 */
record TransportDetector(
    Peers peers, Settings settings, List<RdmaPort> ports, List<RankInfo> members, boolean onGpus) {
  LinkMeasurement link(int peer, Timing timing) {
    if (peers.isLocalPeer(peer)) {
      return link(
          peer,
          onGpus ? route(peer) : LinkMeasurement.MEMORY,
          Optional.empty(),
          Optional.empty(),
          timing);
    }
    RemotePeers remotePeers = requireNonNull(peers.remotePeers());
    Optional<String> place = remotePeers.rdmaPortName(peer);
    if (place.isPresent()) {
      Optional<RdmaPort> port =
          ports.stream()
              .filter(each -> place.get().equals(each.device() + " port " + each.number()))
              .findFirst();
      return link(
          peer,
          LinkMeasurement.RDMA,
          port.map(RdmaPort::name),
          port.map(RdmaPort::megabits),
          timing);
    }
    Optional<String> nic =
        InterfaceSelector.usable(settings).stream()
            .filter(each -> each.address().equals(remotePeers.address()))
            .map(NetInterface::name)
            .findFirst();
    return link(peer, LinkMeasurement.TCP, nic, nic.flatMap(NetworkChecks::megabits), timing);
  }

  private LinkMeasurement link(
      int peer, String path, Optional<String> port, Optional<Integer> megabits, Timing timing) {
    return new LinkMeasurement(
        peers.rank(),
        peer,
        onGpus ? LinkMeasurement.GPU + path : path,
        port.orElse(null),
        megabits.map(rate -> rate / 8e3).orElse(null),
        timing.latencyMicros(),
        timing.gigabytesPerSecond());
  }

  /**
   * Returns the path between two GPUs as {@code nvidia-smi} labels it, so that links over PCIe are
   * not compared with a pair that has an NVLink bridge.
   */
  private String route(int peer) {
    String own = requireNonNull(members.get(peers.rank()).gpu());
    String other = requireNonNull(members.get(peer).gpu());
    if (own.equals(other)) {
      return LinkMeasurement.SHARED;
    }
    Topology topology = Topology.detect(settings);
    return index(topology, own)
        .flatMap(a -> index(topology, other).map(b -> topology.route(a, b).toString()))
        .orElse(LinkMeasurement.UNKNOWN);
  }

  private static Optional<Integer> index(Topology topology, String busId) {
    return IntStream.range(0, topology.gpus().size())
        .filter(i -> topology.gpus().get(i).busId().equalsIgnoreCase(busId))
        .boxed()
        .findFirst();
  }
}
