package io.jccl.plugin;

import static java.util.Objects.requireNonNull;

import io.jccl.JcclException;
import io.jccl.memory.FifoSlots;
import io.jccl.net.Connection;
import io.jccl.net.ConnectionManager.ConnectionId;
import io.jccl.net.ConnectionManager.LinkOwner;
import io.jccl.os.Errors;
import io.jccl.os.NetDevice;
import io.jccl.os.NetPluginContext;
import io.jccl.peers.Peers;
import io.jccl.peers.Rails;
import io.jccl.peers.RemotePeers;
import io.jccl.rdma.GpuDirect.GpuRange;
import io.jccl.rdma.GpuDirect.GpuRegistration;
import io.jccl.settings.LogSubsystem;
import io.jccl.trace.Log;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Sets up the connections of either a rank's host calls or its proxy thread through a plug-in. */
public final class PluginTransport implements AutoCloseable {
  private final int rank;
  private final RemotePeers remotePeers;
  private final StartedPlugin plugin;
  private final TransportClient client;
  private final NetPluginContext context;
  private final NetDevice ownDevice;
  private final GpuSlabs gpuSlabs;
  private final PluginThread thread;
  private final Map<ConnectionId, PluginConnection> connections = new ConcurrentHashMap<>();
  private boolean isClosed; // guarded by this

  private PluginTransport(StartedPlugin plugin, Peers peers, Log log, TransportClient client) {
    rank = peers.rank();
    remotePeers = requireNonNull(peers.remotePeers());
    this.plugin = plugin;
    this.client = client;
    try {
      long id = remotePeers.communicatorId();
      context =
          TimeLimitedCall.run(
                  client.enterGpuContext(), () -> NetPluginContext.open(plugin.library(), id))
              .result();
    } catch (JcclException e) {
      throw Errors.system("the network plug-in " + name() + " has failed: " + e.getMessage());
    }
    ownDevice = plugin.device(remotePeers.pluginRails().of(rank)).orElseThrow();
    gpuSlabs = new GpuSlabs(ownDevice, remotePeers.settings(), log, this::testGpuMemory);
    // A plug-in may copy to the GPU when it makes an endpoint. During a call, that copy could wait
    // for a kernel that waits for the connection.
    List<NetDevice> earlyDevices =
        client.owner() == LinkOwner.PROXY ? proxyDevices(peers) : List.of();
    thread = new PluginThread(rank, context, log, client, earlyDevices);
    log.initInfo(LogSubsystem.NET, "NET/" + name() + " : Using " + ownDevice);
  }

  /** Opens the transport if all ranks have started the same plug-in, and otherwise returns null. */
  public static @Nullable PluginTransport open(Peers peers, Log log, TransportClient client) {
    RemotePeers remotePeers = requireNonNull(peers.remotePeers());
    if (!remotePeers.usesPlugin()) {
      reportDisagreement(peers, remotePeers);
      return null;
    }
    PluginSearch search = PluginSearch.run(remotePeers.settings(), log, client.enterGpuContext());
    PluginTransport transport =
        new PluginTransport(requireNonNull(search.plugin()), peers, log, client);
    // A plug-in never gets a user's buffer, so nothing has to be halted when the rank fails.
    remotePeers.setRdmaNegotiator(client.owner(), transport::negotiate, () -> {});
    return transport;
  }

  /** Warns or throws if this rank has a plug-in, which it cannot use because of another rank. */
  private static void reportDisagreement(Peers peers, RemotePeers remotePeers) {
    String own = remotePeers.pluginOf(peers.rank());
    if (own.isEmpty()) {
      return;
    }
    int other =
        IntStream.range(0, peers.size())
            .filter(peer -> !remotePeers.pluginOf(peer).equals(own))
            .findFirst()
            .orElseThrow();
    String others = remotePeers.pluginOf(other);
    String problem =
        "all ranks need the network plug-in %s, and rank %d has %s"
            .formatted(own, other, others.isEmpty() ? "none that works" : others);
    if (PluginSearch.wantedName(remotePeers.settings()).isPresent()) {
      throw Errors.usage("with NCCL_NET=" + own + ", " + problem);
    }
    PluginSearch.warnOfFallback(problem, remotePeers.settings());
  }

  /** Returns the name of the plug-in's network. */
  public String name() {
    return plugin.name();
  }

  /** Returns whether this rank's own device can access GPU memory, by the plug-in's word. */
  public boolean supportsGpuMemory() {
    return ownDevice.supports(NetDevice.GPU_MEMORY);
  }

  /** Returns whether a connection uses the device for which {@link #register} tests GPU memory. */
  public boolean usesOwnDevice(ConnectionId connectionId) {
    return deviceOf(connectionId).equals(ownDevice);
  }

  /** Accepts a range of GPU memory for FIFO slots, or says why the device cannot use it. */
  public GpuRegistration register(GpuRange range, String gpuBusId) {
    return gpuSlabs.add(range, gpuBusId);
  }

  /** Runs the test on a new thread, since a failed one may destroy its thread's endpoint. */
  private void testGpuMemory(GpuSlab slab, GpuRange range) {
    TimeLimitedCall.run(
            client.enterGpuContext(),
            () -> {
              synchronized (context) {
                PluginLoopback.testGpu(context, ownDevice, slab, range);
              }
            })
        .result();
  }

  /** Starts to open the socket of an outgoing connection. */
  public void connect(ConnectionId connectionId) {
    remotePeers.connectForRdma(connectionId);
  }

  /**
   * Starts to set up a connection, and takes ownership of the socket that its sender has opened.
   */
  private synchronized void negotiate(ConnectionId connectionId, Connection socket) {
    if (isClosed || connections.containsKey(connectionId)) {
      socket.close();
      return;
    }
    PluginRoute route =
        new PluginRoute(name(), deviceOf(connectionId), rank, connectionId.peer(), remotePeers);
    boolean sends = connectionId.isOutgoing();
    PluginConnection connection =
        switch (client.owner()) {
          case PROXY -> new PluginFifo(context, route, socket, sends);
          case HOST ->
              sends
                  ? new PluginSender(context, route, socket)
                  : new PluginReceiver(context, route, socket);
        };
    connections.put(connectionId, connection);
    thread.add(connection);
  }

  /** Returns this rank's device for a connection. */
  private NetDevice deviceOf(ConnectionId connectionId) {
    Rails rails = remotePeers.pluginRails();
    boolean followsPeer = remotePeers.usesPeersRail(connectionId);
    return plugin
        .device(rails.of(followsPeer ? connectionId.peer() : rank, connectionId))
        .or(() -> plugin.device(rails.of(rank, connectionId)))
        .orElseThrow();
  }

  /** Returns every device that a connection of the proxy may use. */
  private List<NetDevice> proxyDevices(Peers peers) {
    Stream<NetDevice> forSending =
        IntStream.range(0, peers.size())
            .filter(peer -> !peers.layout().areLocalPeers(rank, peer))
            .mapToObj(peer -> deviceOf(new ConnectionId(peer, LinkOwner.PROXY.firstTag, true)));
    return Stream.concat(Stream.of(ownDevice), forSending).distinct().toList();
  }

  /** Returns the sending end of an outgoing stream, or null until its socket is connected. */
  public @Nullable PluginSender sender(ConnectionId connectionId) {
    return (PluginSender) find(connectionId);
  }

  /** Returns the receiving end of an incoming stream, or null until its sender has connected. */
  public @Nullable PluginReceiver receiver(ConnectionId connectionId) {
    return (PluginReceiver) find(connectionId);
  }

  /**
   * Returns one end of a proxy's FIFO, which from now on uses these slots, or null until its socket
   * is connected. Must not be called again after it has returned one.
   */
  public @Nullable PluginFifo fifo(ConnectionId connectionId, FifoSlots slots) {
    PluginFifo fifo = (PluginFifo) find(connectionId);
    if (fifo != null) {
      fifo.attach(slots, slots.memory.isGpuBacked() ? gpuSlabs.at(slots.memory.start()) : null);
      thread.pollOften();
    }
    return fifo;
  }

  private @Nullable PluginConnection find(ConnectionId connectionId) {
    PluginConnection connection = connections.get(connectionId);
    if (connection == null) {
      boolean _ = remotePeers.hasSocket(connectionId); // records the loss of a peer that has gone
    }
    return connection;
  }

  /** Makes the plug-in's thread poll often for a while, because the rank is about to sleep. */
  public void prepareToSleep() {
    thread.pollOften();
  }

  /** Returns whether the plug-in may still access FIFO slots. It may even after {@link #close}. */
  public boolean mayAccessSlots() {
    return !thread.hasClosedAll();
  }

  @Override
  public void close() {
    synchronized (this) {
      isClosed = true;
    }
    thread.close();
    gpuSlabs.close();
  }
}
