package io.jccl.transport;

import static java.util.Objects.requireNonNull;

import io.jccl.net.ConnectionManager.ConnectionId;
import io.jccl.net.ConnectionManager.LinkOwner;
import io.jccl.net.InterfaceSelector;
import io.jccl.net.InterfaceSelector.NetInterface;
import io.jccl.peers.Peers;
import io.jccl.peers.RemotePeers;
import io.jccl.plugin.PluginTransport;
import io.jccl.plugin.TransportClient;
import io.jccl.rdma.Adapters;
import io.jccl.trace.Log;
import java.net.InetAddress;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Creates the network links of either a rank's host calls or its proxy thread, and owns their
 * sockets, and their RDMA ports or network plug-in. The two factories of a rank share no state.
 */
final class LinkFactory implements AutoCloseable {
  final TcpSockets sockets;

  /** The plug-in that all ranks have, or null. */
  final @Nullable PluginTransport plugin;

  /** The RDMA ports, or null if there is a plug-in. */
  final @Nullable Adapters adapters;

  private final RemotePeers remotePeers;
  private final Log log;
  private final List<String> loggedInterfaces;

  LinkFactory(
      Peers peers, LinkOwner owner, Log log, @Nullable String gpuBusId, Runnable enterGpuContext) {
    remotePeers = requireNonNull(peers.remotePeers());
    this.log = log;
    loggedInterfaces =
        log.isAnyEnabled()
            ? InterfaceSelector.usable(remotePeers.settings()).stream()
                .map(NetInterface::name)
                .toList()
            : List.of();
    sockets = new TcpSockets(remotePeers);
    Runnable wake = owner == LinkOwner.HOST ? peers.sharedState().wakeup()::signal : sockets::wake;
    try {
      plugin = PluginTransport.open(peers, log, new TransportClient(owner, enterGpuContext, wake));
      adapters = plugin == null ? new Adapters(peers, log, gpuBusId, wake) : null;
    } catch (RuntimeException e) {
      sockets.close();
      throw e;
    }
    if (adapters != null) {
      remotePeers.setRdmaNegotiator(owner, adapters::negotiate, adapters::halt);
    }
  }

  String networkName() {
    return plugin != null ? plugin.name() : requireNonNull(adapters).isEnabled() ? "IB" : "Socket";
  }

  /** Opens a link. {@code logTransport} gets the name of its transport once that is decided. */
  Link open(ConnectionId connectionId, ZeroCopyPolicy zeroCopy, Consumer<String> logTransport) {
    if (plugin != null) {
      return new PluginLink(plugin, sockets, connectionId, logTransport);
    }
    Supplier<Link> openTcp =
        () -> sockets.open(connectionId, zeroCopy, local -> logTcp(local, logTransport));
    return adapters != null && adapters.isEnabled()
        ? new RdmaLink(
            adapters, sockets, remotePeers, connectionId, zeroCopy, openTcp, logTransport)
        : openTcp.get();
  }

  /** Names a TCP link by its interface, and by that interface's index in the log's list. */
  private void logTcp(InetAddress local, Consumer<String> logTransport) {
    if (log.isAnyEnabled()) {
      String name = InterfaceSelector.withAddress(local).map(NetInterface::name).orElse("unknown");
      logTransport.accept(
          "Socket/%d (%s)".formatted(Math.max(0, loggedInterfaces.indexOf(name)), name));
    }
  }

  @Override
  public void close() {
    try (sockets;
        adapters;
        plugin) {
      // This closes every resource that is not null.
    }
  }
}
