package io.jccl.transport;

import static java.util.Objects.requireNonNull;

import io.jccl.call.CallKind;
import io.jccl.net.ConnectionManager.Line;
import io.jccl.net.ConnectionManager.Side;
import io.jccl.peers.Peers;
import io.jccl.peers.RemotePeers;
import io.jccl.rdma.GpuDirect;
import io.jccl.settings.LogSubsystem;
import io.jccl.trace.Log;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * The links of the thread that carries a GPU's data over the network, beside the one that uses the
 * rank's {@link Links}. They are TCP or RDMA even to a neighbour. All but {@link #wake} is for one
 * thread at a time.
 */
public final class ProxyLinks implements AutoCloseable {
  private final int rank;
  private final Log log;
  private final ZeroCopyPolicy zeroCopy;
  private final LinkFactory factory;
  private final Map<Line, Link> links = new HashMap<>();

  /** For a rank that has a network. It takes the RDMA ports nearest to the GPU. */
  public ProxyLinks(Peers peers, Log log, @Nullable String gpuBusId) {
    rank = peers.rank();
    this.log = log;
    RemotePeers remotePeers = requireNonNull(peers.remotePeers());
    zeroCopy = new ZeroCopyPolicy(remotePeers.settings(), CallKind.SEND);
    int seat = peers.localPeers().seat();
    factory = new LinkFactory(peers, Side.PROXY, log, gpuBusId, line -> seat + line.lane());
    remotePeers.tellNewsTo(this::wake);
  }

  /** Whether there is any point in {@link #register}. */
  public boolean mayUseGpuMemory() {
    return factory.adapters.isOn();
  }

  /** Tries to make a range of the GPU's memory usable on all of these links. */
  public GpuDirect.Verdict register(GpuDirect.Range range) {
    return factory.adapters.register(range);
  }

  /** A link for one way, made on first use. Each lane is a stream of its own. */
  public Link oneWay(int peer, int lane, boolean sends) {
    return links.computeIfAbsent(
        new Line(peer, Side.PROXY.firstLane + lane, sends),
        line -> factory.open(line, zeroCopy, way -> logWay(peer, lane, sends, way)));
  }

  private void logWay(int peer, int lane, boolean sends, String way) {
    log.setUp(
        LogSubsystem.NET,
        "Channel %02d/0 : %d[-1] -> %d[-1] [%s] via NET/%s"
            .formatted(
                lane, sends ? rank : peer, sends ? peer : rank, sends ? "send" : "receive", way));
  }

  /** Comes before the last poll, so that a sleep waits only for what that poll lacked. */
  public void prepareToSleep() {
    factory.sockets.prepareToSleep();
  }

  /**
   * Sleeps until such a link can move, the network has news or {@link #wake} is called; at most
   * {@code nanos}, which is positive, rounded up to a millisecond.
   */
  public void sleep(long nanos) {
    factory.sockets.sleep(nanos);
  }

  /** Ends this sleep or the next. Any thread may, even after {@link #close}. */
  public void wake() {
    factory.sockets.wake();
  }

  @Override
  public void close() {
    factory.close();
  }
}
