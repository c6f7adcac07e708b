package io.jccl.plugin;

import io.jccl.JcclException;
import io.jccl.os.NetDevice;
import io.jccl.peers.RemotePeers;

/** The plug-in and the device through which a rank reaches a peer. */
record PluginRoute(String plugin, NetDevice device, int rank, int peer, RemotePeers remotePeers) {
  /** Describes a plug-in's error, in words that fit after the name of the rank at either end. */
  String describeFault(JcclException error) {
    return "cannot be reached through the network plug-in %s: on %s of rank %d, %s"
        .formatted(plugin, device.name(), rank, error.getMessage());
  }

  void recordLoss(String reason) {
    remotePeers.recordLinkLoss(peer, reason);
  }

  /** Returns the transport's name in the log. */
  String name(boolean usesGpuMemory) {
    return "%s/%d%s (%s)"
        .formatted(plugin, device.index(), usesGpuMemory ? "/GDRDMA" : "", device.name());
  }
}
