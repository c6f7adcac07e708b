package io.jccl.rdma;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;

import io.jccl.memory.HostBuffer;
import io.jccl.memory.Region;
import io.jccl.net.Connection;
import io.jccl.net.ConnectionManager.Line;
import io.jccl.os.Errors;
import io.jccl.os.RdmaDevice.Registration;
import io.jccl.peers.Peers;
import io.jccl.peers.RemotePeers;
import io.jccl.rdma.RdmaHandshake.Agreed;
import io.jccl.rdma.RdmaHandshake.HungUp;
import io.jccl.rdma.RdmaHandshake.Refused;
import io.jccl.settings.LogSubsystem;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.ToIntFunction;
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
  private final ToIntFunction<Line> spread;
  private final List<Adapter> adapters;
  private final @Nullable RdmaEventThread eventThread;

  /** The reason that peers are given if this rank has no adapter. */
  private final String excuse;

  private final Map<Line, RdmaHandshake> handshakes = new ConcurrentHashMap<>();

  /**
   * The first reason why RDMA to each peer was refused. Finding out again that a peer is
   * unreachable would take seconds for each link.
   */
  private final Map<Integer, String> refusals = new ConcurrentHashMap<>();

  private final List<QueuePairGroup> inUse = new ArrayList<>(); // guarded by this
  private boolean usesGpuMemory;
  private boolean halted; // guarded by this
  private boolean closed; // guarded by this

  /**
   * Opens the rank's ports. Throws if RDMA is mandatory and no port works.
   *
   * @param spread gives each link a number, by which the ports are assigned round-robin
   * @param wake runs, on another thread, when a link that was prepared for sleep can progress
   */
  public Adapters(
      Peers peers, Log log, @Nullable String gpuBusId, ToIntFunction<Line> spread, Runnable wake) {
    rank = peers.rank();
    remotePeers = requireNonNull(peers.remotePeers());
    settings = remotePeers.settings();
    this.log = log;
    this.gpuBusId = gpuBusId;
    this.spread = spread;
    warnings = new RdmaWarnings(log, PortSelector.isMandatory(settings));
    PortSelector ports = PortSelector.of(settings, gpuBusId);
    List<String> problems = new ArrayList<>(ports.problems());
    adapters = ports.open(settings, problems);
    String problem = String.join(". Also, ", problems);
    excuse =
        PortSelector.veto(settings).orElse(problem.isEmpty() ? "it has no RDMA port" : problem);
    logPorts(ports);
    if (!problems.isEmpty() && isOn()) {
      warnings.warn(problem + ". Going on with the other RDMA ports");
    } else if (!problems.isEmpty()) {
      warnings.fallBack(problem);
    }
    try {
      eventThread = isOn() ? new RdmaEventThread(rank, adapters, wake) : null;
    } catch (RuntimeException e) {
      adapters.forEach(Adapter::close);
      throw e;
    }
  }

  private void logPorts(PortSelector ports) {
    if (!log.logsAnything() || PortSelector.veto(settings).isPresent()) {
      return;
    }
    ports.all().forEach(port -> log.setUp(LogSubsystem.NET, "NET/IB : Found " + port));
    String used =
        IntStream.range(0, adapters.size())
            .mapToObj(i -> "[" + i + "]" + describe(adapters.get(i).selected()))
            .collect(joining(" "));
    log.setUp(LogSubsystem.NET, isOn() ? "NET/IB : Using " + used : "NET/IB : No device found.");
  }

  private static String describe(SelectedPort selected) {
    return "%s/%s (%s, GID %s)"
        .formatted(
            selected.port().name(),
            selected.port().isEthernet() ? "RoCE" : "IB",
            selected.port().rate(),
            selected.gid());
  }

  public boolean isOn() {
    return !adapters.isEmpty();
  }

  /**
   * Starts the RDMA handshake for a link, and takes ownership of the socket that either end opened
   * for it.
   */
  public synchronized void negotiate(Line line, Connection socket) {
    if (closed || handshakes.containsKey(line)) {
      socket.close();
    } else if (eventThread == null) {
      RdmaHandshake.refuse(socket, "rank " + rank + ": " + excuse);
    } else {
      RdmaHandshake handshake =
          new RdmaHandshake(
              line,
              socket,
              rank,
              () -> makeCable(line),
              reason -> refusals.computeIfAbsent(line.peer(), _ -> reason));
      handshakes.put(line, handshake);
      eventThread.add(handshake);
    }
  }

  private QueuePairGroup makeCable(Line line) {
    String earlier = refusals.get(line.peer());
    if (earlier != null) {
      throw Errors.system(earlier);
    }
    int pairs = Math.min(settings.get(Settings.IB_QPS_PER_CONNECTION), QueuePairGroup.MOST_PAIRS);
    return new QueuePairGroup(adapters.get(spread.applyAsInt(line) % adapters.size()), pairs);
  }

  /**
   * Returns the link's stream, or null until the handshake has succeeded. It stays null if the link
   * {@linkplain #fallsBack falls back to TCP}. Must not be called again after it has returned a
   * stream.
   */
  public @Nullable RdmaStream stream(Line line) {
    RdmaHandshake handshake = handshakes.get(line);
    if (handshake == null || !(handshake.outcome() instanceof Agreed(QueuePairGroup queuePairs))) {
      return null;
    }
    use(queuePairs);
    String place = queuePairs.adapter.selected().place();
    remotePeers.notePath(line.peer(), place);
    return new RdmaStream(
        queuePairs,
        new LivenessSocket(remotePeers, handshake.socket, queuePairs.adapter, rank, line.peer()),
        warnings::warn,
        "IB/%d%s (%s)"
            .formatted(
                adapters.indexOf(queuePairs.adapter), usesGpuMemory ? "/GDRDMA" : "", place));
  }

  /** Returns whether the link has to use TCP. Throws instead if RDMA is mandatory. */
  public boolean fallsBack(Line line) {
    RdmaHandshake handshake = handshakes.get(line);
    if (handshake == null) {
      boolean dialedPlainly = remotePeers.has(line);
      if (dialedPlainly) {
        warnings.fallBack("rank " + line.peer() + " has no RDMA port, or has turned RDMA off");
      }
      return dialedPlainly;
    }
    if (handshake.outcome() instanceof HungUp) {
      remotePeers.lose(line.peer(), "has closed its communicator or died");
    } else if (handshake.outcome() instanceof Refused(String reason)) {
      warnings.fallBack("an RDMA link was refused by " + reason);
      return true;
    }
    return false;
  }

  private synchronized void use(QueuePairGroup queuePairs) {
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

  public GpuDirect.Verdict register(GpuDirect.Range range) {
    GpuDirect.Verdict verdict = new GpuDirect(adapters, settings, gpuBusId, log).register(range);
    usesGpuMemory |= verdict.memory() != null;
    return verdict;
  }

  /** Returns the host buffer through which GPU memory reaches a link that fell back to TCP. */
  public HostBuffer bounce() {
    return adapters.getFirst().loopback.bounce;
  }

  /** Copies from GPU memory to the start of the {@link #bounce} buffer. */
  public void fetch(HostBuffer gpu, long at, int bytes) {
    adapters.getFirst().loopback.fetch(gpu.start() + at, keysOf(gpu), bytes);
  }

  /** Copies from the start of the {@link #bounce} buffer to GPU memory. */
  public void store(HostBuffer gpu, long at, int bytes) {
    adapters.getFirst().loopback.store(gpu.start() + at, keysOf(gpu), bytes);
  }

  private Registration keysOf(HostBuffer gpu) {
    return adapters.getFirst().registrations.known((Region) requireNonNull(gpu.allocation()));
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
    adapters.forEach(Adapter::close);
  }
}
