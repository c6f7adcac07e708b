package io.jccl.rdma;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toSet;

import io.jccl.JcclException;
import io.jccl.memory.HostBuffer;
import io.jccl.memory.Region;
import io.jccl.net.Connection;
import io.jccl.net.ConnectionManager.ConnectionId;
import io.jccl.os.Errors;
import io.jccl.os.RdmaDevice.Registration;
import io.jccl.peers.Peers;
import io.jccl.peers.Rails;
import io.jccl.peers.RemotePeers;
import io.jccl.rdma.RdmaHandshake.Agreed;
import io.jccl.rdma.RdmaHandshake.PeerClosed;
import io.jccl.rdma.RdmaHandshake.Refused;
import io.jccl.settings.LogSubsystem;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Opens a rank's RDMA ports, of which there may be none, and sets up its links over them. */
public final class Adapters implements AutoCloseable {
  private final int rank;
  private final RemotePeers remotePeers;
  private final Settings settings;
  private final Log log;
  private final RdmaWarnings warnings;
  private final @Nullable String gpuBusId;
  private final OpenPorts ports;
  private final @Nullable RdmaEventThread eventThread;

  /** The reason that peers are given if this rank has no adapter. */
  private final String noAdapterReason;

  private final Map<ConnectionId, RdmaHandshake> handshakes = new ConcurrentHashMap<>();

  /**
   * The first reason why RDMA to each peer was refused. Finding out again that a peer is
   * unreachable would take seconds for each link.
   */
  private final Map<Integer, String> refusals = new ConcurrentHashMap<>();

  private final List<QueuePairGroup> inUse = new ArrayList<>(); // guarded by this
  private final Set<Adapter> withGpuMemory = ConcurrentHashMap.newKeySet();
  private boolean halted; // guarded by this
  private boolean closed; // guarded by this

  /**
   * Opens the port of the rank's rail. Throws if RDMA is mandatory and no port works.
   *
   * @param wake runs, on another thread, when a link that was prepared for sleep can progress
   */
  public Adapters(Peers peers, Log log, @Nullable String gpuBusId, Runnable wake) {
    rank = peers.rank();
    remotePeers = requireNonNull(peers.remotePeers());
    settings = remotePeers.settings();
    this.log = log;
    this.gpuBusId = gpuBusId;
    warnings = new RdmaWarnings(log, PortSelector.isMandatory(settings));
    PortSelector selector = PortSelector.of(settings, gpuBusId);
    List<String> problems = new ArrayList<>(selector.problems());
    ports = new OpenPorts(selector, remotePeers.rdmaRails().of(rank), settings, problems);
    String problem = String.join(". Also, ", problems);
    noAdapterReason =
        PortSelector.disablingSetting(settings)
            .orElse(problem.isEmpty() ? "it has no RDMA port" : problem);
    logPorts(selector);
    if (!problems.isEmpty() && isEnabled()) {
      warnings.warn(problem + ". Going on with the other RDMA ports");
    } else if (!problems.isEmpty()) {
      warnings.fallBack(problem);
    }
    try {
      eventThread = isEnabled() ? new RdmaEventThread(rank, ports, wake) : null;
    } catch (RuntimeException e) {
      ports.close();
      throw e;
    }
  }

  private void logPorts(PortSelector selector) {
    if (!log.isAnyEnabled() || PortSelector.disablingSetting(settings).isPresent()) {
      return;
    }
    selector.all().forEach(port -> log.initInfo(LogSubsystem.NET, "NET/IB : Found " + port));
    String used =
        IntStream.range(0, ports.usable().size())
            .mapToObj(i -> "[" + i + "]" + describe(ports.usable().get(i)))
            .collect(joining(" "));
    log.initInfo(
        LogSubsystem.NET, isEnabled() ? "NET/IB : Using " + used : "NET/IB : No device found.");
  }

  private static String describe(SelectedPort selected) {
    return "%s/%s (%s, GID %s)"
        .formatted(
            selected.port().name(),
            selected.port().isEthernet() ? "RoCE" : "IB",
            selected.port().rate(),
            selected.gid());
  }

  public boolean isEnabled() {
    return !ports.adapters.isEmpty();
  }

  /**
   * Starts the RDMA handshake for a link, and takes ownership of the socket that either end opened
   * for it.
   */
  public synchronized void negotiate(ConnectionId connectionId, Connection socket) {
    if (closed || handshakes.containsKey(connectionId)) {
      socket.close();
    } else if (eventThread == null) {
      RdmaHandshake.refuse(socket, "rank " + rank + ": " + noAdapterReason);
    } else {
      RdmaHandshake handshake =
          new RdmaHandshake(
              connectionId,
              socket,
              rank,
              () -> createQueuePairs(connectionId),
              reason -> refusals.computeIfAbsent(connectionId.peer(), _ -> reason));
      handshakes.put(connectionId, handshake);
      eventThread.add(handshake);
    }
  }

  private QueuePairGroup createQueuePairs(ConnectionId connectionId) {
    String earlier = refusals.get(connectionId.peer());
    if (earlier != null) {
      throw Errors.system(earlier);
    }
    int pairs = Math.min(settings.get(Settings.IB_QPS_PER_CONNECTION), QueuePairGroup.MAX_PAIRS);
    return new QueuePairGroup(openPortOrOwn(connectionId), connectionId, pairs);
  }

  private Adapter openPortOrOwn(ConnectionId connectionId) {
    try {
      return ports.open(portOf(connectionId));
    } catch (JcclException e) {
      warnings.warn(e.getMessage() + ". Going on with the other RDMA ports");
      return ports.own();
    }
  }

  /**
   * Returns this rank's port for a link. If the two machines name their ports differently, a name
   * does not identify a rail, so each end uses its own port.
   */
  private SelectedPort portOf(ConnectionId connectionId) {
    Rails rails = remotePeers.rdmaRails();
    int peer = connectionId.peer();
    boolean followsPeer =
        remotePeers.usesPeersRail(connectionId)
            && ports.areNamedLike(rails.namesOnMachineOf(peer).collect(toSet()));
    return ports.portOf(rails.of(followsPeer ? peer : rank, connectionId));
  }

  /** Returns whether a link uses the port of the rank's own rail. */
  public boolean usesOwnPort(ConnectionId connectionId) {
    return isEnabled() && portOf(connectionId).equals(ports.own().selected());
  }

  /**
   * Returns the link's stream, or null until the handshake has succeeded. It stays null if the link
   * {@linkplain #fallsBackToTcp falls back to TCP}. Must not be called again after it has returned
   * a stream.
   */
  public @Nullable RdmaStream stream(ConnectionId connectionId) {
    RdmaHandshake handshake = handshakes.get(connectionId);
    if (handshake == null || !(handshake.outcome() instanceof Agreed(QueuePairGroup queuePairs))) {
      return null;
    }
    track(queuePairs);
    String portName = queuePairs.adapter.selected().portName();
    remotePeers.recordRdmaPort(connectionId.peer(), portName);
    return new RdmaStream(
        queuePairs,
        new LivenessSocket(
            remotePeers, handshake.socket, queuePairs.adapter, rank, connectionId.peer()),
        warnings::warn,
        "IB/%d%s (%s)"
            .formatted(
                ports.usable().indexOf(queuePairs.adapter.selected()),
                withGpuMemory.contains(queuePairs.adapter) ? "/GDRDMA" : "",
                portName));
  }

  /** Returns whether the link has to use TCP. Throws instead if RDMA is mandatory. */
  public boolean fallsBackToTcp(ConnectionId connectionId) {
    RdmaHandshake handshake = handshakes.get(connectionId);
    if (handshake == null) {
      boolean peerUsesTcp = remotePeers.hasSocket(connectionId);
      if (peerUsesTcp) {
        warnings.fallBack(
            "rank " + connectionId.peer() + " has no RDMA port, or has turned RDMA off");
      }
      return peerUsesTcp;
    }
    if (handshake.outcome() instanceof PeerClosed) {
      remotePeers.recordLinkLoss(connectionId.peer(), "has closed its communicator or died");
    } else if (handshake.outcome() instanceof Refused(String reason)) {
      warnings.fallBack("an RDMA link was refused by " + reason);
      return true;
    }
    return false;
  }

  private synchronized void track(QueuePairGroup queuePairs) {
    inUse.add(queuePairs);
    if (halted) {
      queuePairs.halt();
    }
  }

  /** Stops all RDMA access to buffers, since those of the failed call return to the user. */
  public synchronized void halt() {
    halted = true;
    inUse.forEach(QueuePairGroup::halt);
  }

  /** Tries to register memory of the rank's GPU with the port of its rail. */
  public GpuDirect.GpuRegistration register(GpuDirect.GpuRange range) {
    return register(range, ports.adapters.stream().limit(1).toList(), gpuBusId);
  }

  /** Tries to register memory of some GPU with a link's port. Throws if that port does not work. */
  public GpuDirect.GpuRegistration register(
      GpuDirect.GpuRange range, ConnectionId connectionId, String busId) {
    Adapter adapter = openPortOrOwn(connectionId);
    if (adapter.equals(ports.own())) {
      throw Errors.system("the port of another rail does not work");
    }
    return register(range, List.of(adapter), busId);
  }

  private GpuDirect.GpuRegistration register(
      GpuDirect.GpuRange range, List<Adapter> with, @Nullable String busId) {
    GpuDirect.GpuRegistration result = new GpuDirect(with, settings, busId, log).register(range);
    if (result.memory() != null) {
      withGpuMemory.addAll(with);
    }
    return result;
  }

  /** Returns the host buffer through which GPU memory reaches a link that fell back to TCP. */
  public HostBuffer bounce(HostBuffer gpu) {
    return adapterOf(gpu).loopback.bounce;
  }

  /** Copies from GPU memory to the start of its {@link #bounce} buffer. */
  public void copyFromGpu(HostBuffer gpu, long offset, int bytes) {
    adapterOf(gpu).loopback.copyFromGpu(gpu.start() + offset, registrationOf(gpu), bytes);
  }

  /** Copies to GPU memory from the start of its {@link #bounce} buffer. */
  public void copyToGpu(HostBuffer gpu, long offset, int bytes) {
    adapterOf(gpu).loopback.copyToGpu(gpu.start() + offset, registrationOf(gpu), bytes);
  }

  private Adapter adapterOf(HostBuffer gpu) {
    return ports.adapters.stream()
        .filter(adapter -> adapter.registrations.contains(regionOf(gpu)))
        .findFirst()
        .orElseThrow();
  }

  private Registration registrationOf(HostBuffer gpu) {
    return adapterOf(gpu).registrations.get(regionOf(gpu));
  }

  private static Region regionOf(HostBuffer gpu) {
    return (Region) requireNonNull(gpu.allocation());
  }

  @Override
  public void close() {
    synchronized (this) {
      closed = true;
      inUse.clear();
    }
    if (eventThread != null) {
      eventThread.close();
    }
    handshakes.values().forEach(RdmaHandshake::close);
    ports.close();
  }
}
