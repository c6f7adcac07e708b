package io.jccl.transport;

import static java.util.Objects.requireNonNull;

import io.jccl.call.CallKind;
import io.jccl.net.ConnectionManager.ConnectionId;
import io.jccl.net.ConnectionManager.LinkOwner;
import io.jccl.peers.Peers;
import io.jccl.peers.RemotePeers;
import io.jccl.rdma.GpuDirect;
import io.jccl.settings.LogSubsystem;
import io.jccl.trace.Log;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Holds the links of the proxy thread, which carries a GPU's data over the network while another
 * thread uses the rank's {@link Links}. These links use TCP or RDMA even to a local peer. Except
 * for {@link #wake}, only one thread at a time may use this class.
 */
public final class ProxyLinks implements AutoCloseable {
  private final int rank;
  private final Log log;
  private final ZeroCopyPolicy zeroCopy;
  private final LinkFactory factory;
  private final Map<ConnectionId, Link> links = new HashMap<>();

  /** Opens the RDMA port of the GPU's rail. The rank must have remote peers. */
  public ProxyLinks(Peers peers, Log log, @Nullable String gpuBusId, Runnable enterGpuContext) {
    rank = peers.rank();
    this.log = log;
    RemotePeers remotePeers = requireNonNull(peers.remotePeers());
    zeroCopy = new ZeroCopyPolicy(remotePeers.settings(), CallKind.SEND);
    factory = new LinkFactory(peers, LinkOwner.PROXY, log, gpuBusId, enterGpuContext);
    remotePeers.setExtraWakeup(this::wake);
  }

  /** Returns whether the rank has an RDMA port, without which {@link #register} cannot succeed. */
  public boolean mayUseGpuMemory() {
    return factory.adapters != null && factory.adapters.isEnabled();
  }

  /**
   * Returns whether the links to or from a peer may be given GPU memory that was registered. A link
   * that sends through the port of another rail must be given host memory.
   */
  public boolean mayUseGpuMemory(int peer, boolean sends) {
    return factory.adapters != null
        && factory.adapters.usesOwnPort(new ConnectionId(peer, LinkOwner.PROXY.firstTag, sends));
  }

  /** Tries to register a range of GPU memory for GPUDirect, with the port of the GPU's rail. */
  public GpuDirect.GpuRegistration register(GpuDirect.GpuRange range) {
    return requireNonNull(factory.adapters).register(range);
  }

  /** Returns a one-way link, which is created on first use. Each tag is an independent stream. */
  public Link oneWay(int peer, int tag, boolean sends) {
    return links.computeIfAbsent(
        new ConnectionId(peer, LinkOwner.PROXY.firstTag + tag, sends),
        connectionId ->
            factory.open(
                connectionId, zeroCopy, transport -> logTransport(peer, tag, sends, transport)));
  }

  private void logTransport(int peer, int tag, boolean sends, String transport) {
    log.initInfo(
        LogSubsystem.NET,
        "Channel %02d/0 : %d[-1] -> %d[-1] [%s] via NET/%s"
            .formatted(
                tag,
                sends ? rank : peer,
                sends ? peer : rank,
                sends ? "send" : "receive",
                transport));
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

  @Override
  public void close() {
    factory.close();
  }
}
