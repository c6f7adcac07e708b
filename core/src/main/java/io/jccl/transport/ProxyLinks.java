package io.jccl.transport;

import static java.util.Objects.requireNonNull;

import io.jccl.call.CallKind;
import io.jccl.memory.FifoSlots;
import io.jccl.net.ConnectionManager.ConnectionId;
import io.jccl.net.ConnectionManager.LinkOwner;
import io.jccl.peers.Peers;
import io.jccl.peers.RemotePeers;
import io.jccl.rdma.GpuDirect;
import io.jccl.settings.LogSubsystem;
import io.jccl.trace.Log;
import java.util.HashMap;
import java.util.Map;
import java.util.function.IntUnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * Holds the links of the proxy thread, which carries a GPU's data over the network while another
 * thread uses the rank's {@link Links}. These links use TCP or RDMA even to a local peer. Except
 * for {@link #wake} and a registration that has no self-test, only one thread at a time may use
 * this class.
 */
public final class ProxyLinks implements AutoCloseable {
  /** The tags of a link's stripes are its own plus multiples of this. */
  private static final int STRIPE_TAG_STRIDE = 256;

  private final int rank;
  private final Log log;
  private final IntUnaryOperator gpuOfRank;
  private final ZeroCopyPolicy zeroCopy;
  private final @Nullable String gpuBusId;
  private final Runnable enterGpuContext;
  private final LinkFactory factory;
  private final SocketThreads socketThreads;
  private final Map<ConnectionId, Link> links = new HashMap<>();

  /**
   * Opens the RDMA port of the GPU's rail. The rank must have remote peers.
   *
   * @param gpuOfRank gives the ordinal of a rank's GPU, for the log
   */
  public ProxyLinks(
      Peers peers,
      Log log,
      IntUnaryOperator gpuOfRank,
      @Nullable String gpuBusId,
      Runnable enterGpuContext) {
    rank = peers.rank();
    this.log = log;
    this.gpuOfRank = gpuOfRank;
    this.gpuBusId = gpuBusId;
    this.enterGpuContext = enterGpuContext;
    RemotePeers remotePeers = requireNonNull(peers.remotePeers());
    zeroCopy = new ZeroCopyPolicy(remotePeers.settings(), CallKind.SEND);
    factory = new LinkFactory(peers, LinkOwner.PROXY, log, gpuBusId, enterGpuContext);
    socketThreads = new SocketThreads(peers, this::wake);
    remotePeers.setExtraWakeup(
        () -> {
          wake();
          socketThreads.wakeAll();
        });
  }

  /** Prepares the calling thread to use the links. A network plug-in may call CUDA on it. */
  public void enterThread() {
    if (factory.plugin != null) {
      enterGpuContext.run();
    }
  }

  /** Returns whether the rank has an adapter with which {@link #register} might succeed. */
  public boolean mayUseGpuMemory() {
    return factory.plugin != null
        ? factory.plugin.supportsGpuMemory()
        : requireNonNull(factory.adapters).isEnabled();
  }

  /**
   * Returns whether the links to or from a peer may be given GPU memory that was registered. A link
   * that sends through the port of another rail needs {@link #registerForRail}, or host memory.
   */
  public boolean mayUseGpuMemory(int peer, boolean sends) {
    return factory.plugin != null
        ? factory.plugin.usesOwnDevice(idOf(peer, 0, sends))
        : requireNonNull(factory.adapters).usesOwnPort(idOf(peer, 0, sends));
  }

  /** Tries to register a range of GPU memory for GPUDirect, with the port of the GPU's rail. */
  public GpuDirect.GpuRegistration register(GpuDirect.GpuRange range) {
    return factory.plugin != null
        ? factory.plugin.register(range, requireNonNull(gpuBusId))
        : requireNonNull(factory.adapters).register(range);
  }

  /** Returns whether sends to a peer go through an RDMA port of this rank that is not its own. */
  public boolean sendsOnOtherRail(int peer) {
    return factory.plugin == null && mayUseGpuMemory() && !mayUseGpuMemory(peer, true);
  }

  /**
   * Tries to register memory of the GPU with this bus id, for sends to all ranks of a peer's rail.
   * {@link #sendsOnOtherRail} must hold for that peer.
   */
  public GpuDirect.GpuRegistration registerForRail(
      int peer, GpuDirect.GpuRange range, String busId) {
    return requireNonNull(factory.adapters).register(range, idOf(peer, 0, true), busId);
  }

  /** Opens the link for one end of a FIFO. Each tag is an independent FIFO. */
  public SlotLink open(int peer, int tag, boolean sends, FifoSlots slots) {
    if (factory.plugin != null) {
      return new PluginSlotLink(
          factory.plugin,
          idOf(peer, tag, sends),
          slots,
          transport -> logTransport(peer, tag, sends, transport));
    }
    SocketStripes stripes =
        new SocketStripes(
            slots,
            sends,
            socketThreads,
            (stripe, sockets) -> {
              ConnectionId id = idOf(peer, tag + (stripe + 1) * STRIPE_TAG_STRIDE, sends);
              return sockets == null
                  ? factory.open(id, zeroCopy, _ -> {})
                  : sockets.open(id, zeroCopy, _ -> {});
            });
    Link link = oneWay(peer, tag, sends);
    return link.carry(slots, sends, new StreamSlotLink(link, slots, sends, peer, stripes));
  }

  private static ConnectionId idOf(int peer, int tag, boolean sends) {
    return new ConnectionId(peer, LinkOwner.PROXY.firstTag + tag, sends);
  }

  /** Returns a one-way link, which is created on first use. Each tag is an independent stream. */
  public Link oneWay(int peer, int tag, boolean sends) {
    return links.computeIfAbsent(
        idOf(peer, tag, sends),
        connectionId ->
            factory.open(
                connectionId, zeroCopy, transport -> logTransport(peer, tag, sends, transport)));
  }

  private void logTransport(int peer, int tag, boolean sends, String transport) {
    int from = sends ? rank : peer;
    int to = sends ? peer : rank;
    log.initInfo(
        LogSubsystem.NET,
        "Channel %02d/0 : %d[%d] -> %d[%d] [%s] via NET/%s"
            .formatted(
                tag,
                from,
                gpuOfRank.applyAsInt(from),
                to,
                gpuOfRank.applyAsInt(to),
                sends ? "send" : "receive",
                transport));
  }

  /** Must precede each poll of the links. It keeps idle sockets from costing a system call each. */
  public void prepareToPoll() {
    factory.sockets.selectReadable();
  }

  /**
   * Must precede the last poll before a sleep, so that the sleep waits only for the links that
   * blocked that poll.
   */
  public void prepareToSleep() {
    factory.sockets.prepareToSleep();
  }

  /**
   * Sleeps until a blocked link can progress, a network event occurs or {@link #wake} is called.
   * The time-out {@code nanos} must be positive, and is rounded up to a millisecond.
   */
  public void sleep(long nanos) {
    factory.sockets.sleep(nanos);
  }

  /** Ends the current or the next sleep. Any thread may call this, even after {@link #close}. */
  public void wake() {
    factory.sockets.wake();
  }

  /** Returns whether the links' slots must stay allocated, though the links have been closed. */
  public boolean mayStillAccessSlots() {
    return factory.plugin != null && factory.plugin.mayAccessSlots();
  }

  @Override
  public void close() {
    try (factory) {
      socketThreads.close();
    }
  }
}
