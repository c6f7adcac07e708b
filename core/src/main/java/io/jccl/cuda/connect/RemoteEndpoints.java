package io.jccl.cuda.connect;

import static io.jccl.cuda.abi.Structs.FIFO_ENDPOINT;
import static java.util.Objects.requireNonNull;

import io.jccl.cuda.abi.FifoControlBlock;
import io.jccl.cuda.abi.FifoEndpoint;
import io.jccl.cuda.driver.DeviceRegion;
import io.jccl.cuda.driver.GpuContext;
import io.jccl.cuda.driver.IpcMemory;
import io.jccl.memory.CleanupStack;
import io.jccl.memory.FifoSlots;
import io.jccl.memory.HostBuffer;
import io.jccl.peers.RankLayout;
import io.jccl.program.GpuTopology;
import io.jccl.topology.RankPlacement;
import io.jccl.transport.ProxyLinks;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * One rank's FIFO endpoints to and from other machines. Each gets its memory and its connection on
 * first use, so a large job costs a rank only what its peers in use need. That may happen during a
 * capture, or while kernels wait for peers, so it puts nothing on a stream and waits for none.
 */
final class RemoteEndpoints {
  private static final long GPU_SLAB_BYTES = 2 << 20;
  private static final long CONTROL_SLAB_BYTES = 64 << 10;

  /** An endpoint's constants, and the address in GPU memory at which kernels keep its state. */
  private record RemoteEndpoint(FifoEndpoint constants, long address) {}

  final ProxyThread proxy;
  final NetBuffers netBuffers;

  private final int rank;
  private final RankLayout layout;
  private final GpuTopology topology;
  private final @Nullable RankPlacement placement;
  private final SlabAllocator controlBlocks;
  private final SlabAllocator states;
  private final Queue<Long> waitFlags = new ConcurrentLinkedQueue<>();

  /** By {@link FifoEndpoint#index}. Only the rank's calling thread uses it. */
  private final @Nullable RemoteEndpoint[] byIndex;

  RemoteEndpoints(
      GpuInitContext context,
      GpuTopology topology,
      List<GpuPeerInfo> peerInfos,
      @Nullable RankPlacement placement,
      CleanupStack cleanup) {
    this.topology = topology;
    this.placement = placement;
    rank = context.peers().rank();
    layout = context.peers().layout();
    byIndex = new RemoteEndpoint[4 * layout.size()];
    GpuContext device = context.gpu();
    CleanupStack memory = cleanup.own(new CleanupStack(), CleanupStack::close);
    controlBlocks = SlabAllocator.pinned(device, CONTROL_SLAB_BYTES, memory);
    states =
        new SlabAllocator(
            GPU_SLAB_BYTES,
            bytes -> memory.own(IpcMemory.unshared(device, bytes), DeviceRegion::close).address);
    states.startSlab(); // The program may later take all of the GPU's memory.
    ProxyLinks links =
        new ProxyLinks(
            context.peers(),
            context.log(),
            peer -> peerInfos.get(peer).ordinal(),
            device.busId(),
            device::makeCurrent);
    CleanupStack slots = new CleanupStack();
    cleanup.add(
        () -> {
          if (!links.mayStillAccessSlots()) {
            slots.close();
          }
        });
    proxy = cleanup.own(new ProxyThread(context.failureDetector(), links), ProxyThread::stop);
    netBuffers = new NetBuffers(context, links, slots);
  }

  /** Creates an endpoint and has the proxy connect it. Returns false if it already exists. */
  @SuppressWarnings("try") // the CPU binding puts host memory near the GPU
  boolean open(int index) {
    if (byIndex[index] != null) {
      return false;
    }
    int peer = FifoEndpoint.peerOf(index, layout.size());
    boolean sends = FifoEndpoint.sends(index);
    int slotBytes = (int) topology.slotBytes(rank, peer);
    HostBuffer slots;
    long control;
    try (var _ = placement == null ? null : placement.bind(layout.localRankOf(rank))) {
      slots = netBuffers.allocate(peer, sends, (long) FifoSlots.COUNT * slotBytes);
      control = controlBlocks.allocate(2L * FifoControlBlock.BYTES);
    }
    FifoEndpoint constants = FifoEndpoint.toProxy(control, slots.start(), slotBytes, peer);
    byIndex[index] = new RemoteEndpoint(constants, states.allocate(FIFO_ENDPOINT.bytes()));
    waitFlags.add(constants.waitFlag(sends));
    proxy.open(constants, FifoEndpoint.kindOf(index, layout.size()), sends, slots);
    return true;
  }

  FifoEndpoint constantsOf(int index) {
    return requireNonNull(byIndex[index]).constants;
  }

  long addressOf(int index) {
    return requireNonNull(byIndex[index]).address;
  }

  /** Returns the GPU memory that the endpoints and their slots take. */
  long gpuBytes() {
    return states.allocatedBytes() + netBuffers.gpuBytes();
  }

  /** Returns the address of each open endpoint's wait flag. Any thread may call this. */
  LongStream waitFlags() {
    return waitFlags.stream().mapToLong(Long::longValue);
  }
}
