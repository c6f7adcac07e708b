package io.jccl.plugin;

import static java.util.Objects.requireNonNull;

import io.jccl.JcclException;
import io.jccl.net.Connection;
import io.jccl.net.ConnectionManager.ConnectionId;
import io.jccl.net.ConnectionManager.LinkOwner;
import io.jccl.os.Errors;
import io.jccl.os.NetDevice;
import io.jccl.os.NetPluginContext;
import io.jccl.peers.Peers;
import io.jccl.peers.Rails;
import io.jccl.peers.RemotePeers;
import io.jccl.settings.LogSubsystem;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Sets up the streams of either a rank's host calls or its proxy thread through a plug-in. */
public final class PluginTransport implements AutoCloseable {
  /** The value of {@code NCCL_CROSS_NIC} with which a sender keeps to its own device. */
  private static final int ANY_NIC = 1;

  private final int rank;
  private final RemotePeers remotePeers;
  private final StartedPlugin plugin;
  private final PluginUser user;
  private final NetPluginContext context;
  private final PluginThread thread;
  private final Map<ConnectionId, PluginConnection> connections = new ConcurrentHashMap<>();
  private @Nullable Thread proxyThread;
  private boolean isClosed; // guarded by this

  private PluginTransport(StartedPlugin plugin, Peers peers, Log log, PluginUser user) {
    rank = peers.rank();
    remotePeers = requireNonNull(peers.remotePeers());
    this.plugin = plugin;
    this.user = user;
    try {
      context = NetPluginContext.open(plugin.library(), remotePeers.communicatorId());
    } catch (JcclException e) {
      throw Errors.system("the network plug-in " + name() + " has failed: " + e.getMessage());
    }
    thread = new PluginThread(rank, context, log, user);
    log.initInfo(
        LogSubsystem.NET,
        "NET/%s : Using %s"
            .formatted(name(), plugin.device(remotePeers.pluginRails().of(rank)).orElseThrow()));
  }

  /** Opens the transport if all ranks have started the same plug-in, and otherwise returns null. */
  public static @Nullable PluginTransport open(Peers peers, Log log, PluginUser user) {
    RemotePeers remotePeers = requireNonNull(peers.remotePeers());
    if (!remotePeers.usesPlugin()) {
      reportDisagreement(peers, remotePeers);
      return null;
    }
    PluginSearch search = PluginSearch.run(remotePeers.settings(), log, user.enterGpuContext());
    PluginTransport transport =
        new PluginTransport(requireNonNull(search.plugin()), peers, log, user);
    // A plug-in never gets a user's buffer, so nothing has to be halted when the rank fails.
    remotePeers.setRdmaNegotiator(user.owner(), transport::negotiate, () -> {});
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

  /**
   * Must precede the use of a stream. A plug-in may call CUDA, so as in NCCL the proxy thread gets
   * its GPU's context. The threads that make host calls are the user's, and stay as they are.
   */
  public void enter() {
    if (user.owner() == LinkOwner.PROXY && proxyThread != Thread.currentThread()) {
      proxyThread = Thread.currentThread();
      user.enterGpuContext().run();
    }
  }

  /** Starts to open the socket of an outgoing stream. */
  public void connect(ConnectionId connectionId) {
    remotePeers.connectForRdma(connectionId);
  }

  /** Starts to set up a stream, and takes ownership of the socket that its sender has opened. */
  private synchronized void negotiate(ConnectionId connectionId, Connection socket) {
    if (isClosed || connections.containsKey(connectionId)) {
      socket.close();
      return;
    }
    PluginRoute route =
        new PluginRoute(name(), deviceOf(connectionId), rank, connectionId.peer(), remotePeers);
    PluginConnection connection =
        connectionId.isOutgoing()
            ? new PluginSender(context, route, socket)
            : new PluginReceiver(context, route, socket);
    connections.put(connectionId, connection);
    thread.add(connection);
  }

  /**
   * Returns this rank's device for a stream. As with RDMA, both ends use the receiver's rail, since
   * a fabric may have no path between rails.
   */
  private NetDevice deviceOf(ConnectionId stream) {
    Rails rails = remotePeers.pluginRails();
    boolean followsPeer =
        stream.isOutgoing() && remotePeers.settings().get(Settings.CROSS_NIC) != ANY_NIC;
    return plugin
        .device(rails.of(followsPeer ? stream.peer() : rank, stream))
        .or(() -> plugin.device(rails.of(rank, stream)))
        .orElseThrow();
  }

  /** Returns the sending end of an outgoing stream, or null until its socket is connected. */
  public @Nullable PluginSender sender(ConnectionId connectionId) {
    return (PluginSender) find(connectionId);
  }

  /** Returns the receiving end of an incoming stream, or null until its sender has connected. */
  public @Nullable PluginReceiver receiver(ConnectionId connectionId) {
    return (PluginReceiver) find(connectionId);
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

  @Override
  public void close() {
    synchronized (this) {
      isClosed = true;
    }
    thread.close();
  }
}
