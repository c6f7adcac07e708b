package io.jccl.cuda;

import static java.util.Objects.requireNonNull;

import io.jccl.memory.CleanupStack;
import io.jccl.os.Errors;
import io.jccl.os.MemoryFile;
import io.jccl.peers.LocalMessage;
import io.jccl.peers.Peers;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/** Shares the FIFO regions of one machine's ranks with each other during init. */
final class IpcHandleExchange implements AutoCloseable {
  private static final AtomicLong IDS = new AtomicLong();

  /** The regions that ranks of this process currently publish, by id. */
  private static final Map<Long, IpcMemory> SHOWN = new ConcurrentHashMap<>();

  final IpcMessageRouter router = new IpcMessageRouter();

  private final GpuDevice device;
  private final Peers peers;
  private final List<GpuPeerInfo> peerInfos;
  private final BootstrapExchange exchange;
  private final CleanupStack cleanup;
  private final boolean hasStrangers;
  private final Map<IpcMessageRouter.Topic, Long> own = new EnumMap<>(IpcMessageRouter.Topic.class);
  private final Map<IpcMessageRouter.Topic, List<long[]>> ids =
      new EnumMap<>(IpcMessageRouter.Topic.class);

  IpcHandleExchange(
      GpuInitContext context,
      GpuTopologyExchange topology,
      BootstrapExchange exchange,
      CleanupStack cleanup) {
    this.exchange = exchange;
    this.cleanup = cleanup;
    device = context.gpu();
    peers = context.peers();
    peerInfos = topology.peerInfos;
    hasStrangers = !strangers().isEmpty();
    if (hasStrangers) {
      peers.localPeers().setReceiver(router::receive);
    }
  }

  /** Returns this machine's ranks that are in other processes. */
  List<Integer> strangers() {
    return peers.layout().ranksOnMachineOf(peers.rank()).stream()
        .filter(peer -> !peerInfos.get(peer).isInThisProcess())
        .toList();
  }

  /**
   * Allocates and publishes this rank's region, unless its size is 0. All ranks call this together.
   */
  void show(IpcMessageRouter.Topic topic, long bytes) {
    long id = 0;
    IpcMemory made = bytes == 0 ? null : make(topic, bytes);
    if (made != null) {
      cleanup.own(made.region(), DeviceRegion::close);
      id = IDS.incrementAndGet();
      own.put(topic, id);
      SHOWN.put(id, made);
    }
    ids.put(topic, exchange.allGather(id)); // After this, all ranks can receive messages.
    if (made != null && hasStrangers) {
      LocalMessage message = topic.message(made.file(), made.region().bytes);
      strangers()
          .forEach(peer -> peers.localPeers().send(peers.layout().localRankOf(peer), message));
    }
  }

  private IpcMemory make(IpcMessageRouter.Topic topic, long bytes) {
    if (topic == IpcMessageRouter.Topic.GPU_WINDOW) {
      return hasStrangers
          ? IpcMemory.onGpu(device, bytes)
          : new IpcMemory(DeviceRegion.pooled(device, bytes), null);
    }
    return hasStrangers
        ? IpcMemory.onHost(device, bytes)
        : new IpcMemory(PinnedMemoryPool.take(device, bytes), null);
  }

  /** Waits until a peer's region can be opened. */
  void await(IpcMessageRouter.Topic topic, int peer) {
    if (!peerInfos.get(peer).isInThisProcess()) {
      exchange.await(peer, () -> router.find(peers.layout().localRankOf(peer), topic) != null);
    }
  }

  /**
   * Maps a peer's region, and returns its address for this rank's kernels. Call {@link #await}
   * first.
   */
  long open(IpcMessageRouter.Topic topic, int peer) {
    boolean onGpu = topic == IpcMessageRouter.Topic.GPU_WINDOW;
    if (peerInfos.get(peer).isInThisProcess()) {
      IpcMemory shown = SHOWN.get(requireNonNull(ids.get(topic)).get(peer)[0]);
      if (shown == null) {
        throw Errors.usage("rank " + peer + " could not be set up");
      }
      DeviceRegion region = cleanup.own(shown.region().share(), DeviceRegion::close);
      if (onGpu && hasStrangers) {
        IpcMemory.admit(device, device.ordinal(), region);
      } else if (onGpu) {
        device.reach(GpuDevice.open(peerInfos.get(peer).ordinal()));
      }
      return region.address;
    }
    LocalMessage message = requireNonNull(router.find(peers.layout().localRankOf(peer), topic));
    MemoryFile file = requireNonNull(message.file());
    DeviceRegion region =
        onGpu
            ? IpcMemory.mapOnGpu(device, file, message.words().get(1))
            : IpcMemory.mapOnHost(device, file);
    return cleanup.own(region, DeviceRegion::close).address;
  }

  @Override
  public void close() {
    own.values().forEach(id -> SHOWN.remove(id).close());
    router.close();
  }
}
