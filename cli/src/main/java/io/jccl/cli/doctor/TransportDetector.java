package io.jccl.cli.doctor;

import static java.util.Objects.requireNonNull;

import io.jccl.cli.doctor.LinkTimer.Timing;
import io.jccl.net.InterfaceSelector;
import io.jccl.net.InterfaceSelector.NetInterface;
import io.jccl.os.NetDevice;
import io.jccl.os.RdmaPort;
import io.jccl.peers.Peers;
import io.jccl.peers.RemotePeers;
import io.jccl.plugin.StartedPlugin;
import io.jccl.settings.Settings;
import io.jccl.topology.Topology;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Finds the transport path that this rank used to reach a peer.
 *
 * @param onGpus whether the data was in GPU memory
 */
record TransportDetector(
    Peers peers,
    Settings settings,
    @Nullable StartedPlugin plugin,
    List<RdmaPort> ports,
    List<RankInfo> rankInfos,
    boolean onGpus) {
  LinkMeasurement link(int peer, Timing timing) {
    if (peers.isLocalPeer(peer)) {
      return link(
          peer,
          onGpus ? gpuPath(peer) : LinkMeasurement.MEMORY,
          Optional.empty(),
          Optional.empty(),
          timing);
    }
    RemotePeers remotePeers = requireNonNull(peers.remotePeers());
    if (remotePeers.usesPlugin()) {
      Optional<NetDevice> device =
          requireNonNull(plugin).device(remotePeers.pluginRails().of(peers.rank()));
      return link(
          peer,
          LinkMeasurement.PLUGIN,
          device.map(NetDevice::name),
          device.map(NetDevice::megabits).filter(megabits -> megabits > 0),
          timing);
    }
    Optional<String> portName = remotePeers.rdmaPortName(peer);
    if (portName.isPresent()) {
      Optional<RdmaPort> port =
          ports.stream()
              .filter(each -> portName.get().equals(each.device() + " port " + each.number()))
              .findFirst();
      return link(
          peer,
          LinkMeasurement.RDMA,
          port.map(RdmaPort::name),
          port.map(RdmaPort::megabits),
          timing);
    }
    Optional<String> nic =
        remotePeers
            .tcpAddress(peer)
            .flatMap(InterfaceSelector::withAddress)
            .map(NetInterface::name);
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
  private String gpuPath(int peer) {
    String ownBusId = requireNonNull(rankInfos.get(peers.rank()).gpu());
    String peerBusId = requireNonNull(rankInfos.get(peer).gpu());
    if (ownBusId.equals(peerBusId)) {
      return LinkMeasurement.SHARED;
    }
    Topology topology = Topology.detect(settings);
    return gpuIndex(topology, ownBusId)
        .flatMap(a -> gpuIndex(topology, peerBusId).map(b -> topology.route(a, b).toString()))
        .orElse(LinkMeasurement.UNKNOWN);
  }

  private static Optional<Integer> gpuIndex(Topology topology, String busId) {
    return IntStream.range(0, topology.gpus().size())
        .filter(i -> topology.gpus().get(i).busId().equalsIgnoreCase(busId))
        .boxed()
        .findFirst();
  }
}
