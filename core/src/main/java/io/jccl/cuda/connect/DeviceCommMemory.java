package io.jccl.cuda.connect;

import static io.jccl.cuda.abi.KernelLimits.MAX_RANKS;
import static io.jccl.cuda.abi.Structs.CHANNEL_CONFIG;
import static io.jccl.cuda.abi.Structs.DEVICE_COMM;
import static io.jccl.cuda.abi.Structs.FIFO_ENDPOINT;
import static io.jccl.cuda.abi.Structs.PEER_CHANNELS;
import static io.jccl.cuda.abi.Structs.QUEUE_STATE;

import io.jccl.cuda.abi.AbortWord;
import io.jccl.cuda.abi.FifoEndpoint;
import io.jccl.cuda.abi.KernelStatus;
import io.jccl.cuda.abi.StructWriter;
import io.jccl.cuda.driver.DeviceRegion;
import io.jccl.cuda.driver.GpuContext;
import io.jccl.cuda.driver.IpcMemory;
import io.jccl.cuda.plan.AreaLayout;
import io.jccl.memory.CleanupStack;
import io.jccl.program.GpuPlanner;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Owns the memory in which one rank's kernels keep their state: the device comm, the table of FIFO
 * endpoints, the endpoints to local peers, and the status of each call queue in use. A rank on
 * another machine takes 64 bytes of it.
 */
public final class DeviceCommMemory {
  private static final long MAX_STATUS_SLAB_BYTES = 64 << 10;

  public final AbortWord abortWord;

  private final GpuContext device;
  private final GpuConnections connections;
  private final int tableOffset;
  private final int endpointsOffset;

  /** The address of the programs' scratch memory, which is freed with the workspace, or 0. */
  private long scratch;

  /** Holds the device comm, the state of each queue, the table and the local endpoints. */
  private final DeviceRegion onGpu;

  /** Allocates the abort word and the statuses. */
  private final SlabAllocator onHost;

  /** The address of each queue's status, or 0 until its first use. */
  private final long[] statuses;

  public DeviceCommMemory(GpuContext device, GpuConnections connections, CleanupStack cleanup) {
    this.device = device;
    this.connections = connections;
    int ranks = connections.grid.ranks();
    statuses = new long[1 + 2 * ranks];
    tableOffset = DEVICE_COMM.bytes() + statuses.length * QUEUE_STATE.bytes();
    endpointsOffset = (tableOffset + 4 * ranks * Long.BYTES + 255) & -256;
    long bytes = localEndpointOffset(4 * connections.localPeers().size());
    onGpu = cleanup.own(DeviceRegion.pooled(device, bytes), DeviceRegion::close);
    allocateScratch();
    onHost =
        SlabAllocator.pinned(
            device,
            Math.min((statuses.length + 1L) * KernelStatus.BYTES, MAX_STATUS_SLAB_BYTES),
            cleanup.own(new CleanupStack(), CleanupStack::close));
    abortWord = new AbortWord(onHost.allocate(KernelStatus.BYTES));
  }

  private int localEndpointOffset(int localIndex) {
    return endpointsOffset + localIndex * FIFO_ENDPOINT.bytes();
  }

  long scratchBytes() {
    return connections.gpuPlanner.hasSchedules() ? GpuPlanner.SCRATCH_BYTES : 0;
  }

  void allocateScratch() {
    if (scratchBytes() > 0) {
      try (IpcMemory memory = connections.workspace.allocateOnGpu(scratchBytes())) {
        scratch = memory.region().address;
      }
    }
  }

  /** Returns the size of the GPU memory that lives as long as the rank. */
  long persistentBytes() {
    return onGpu.bytes + connections.remoteGpuBytes();
  }

  public long deviceComm() {
    return onGpu.address;
  }

  /** Returns the address of a {@linkplain GpuConnections#prepare prepared} endpoint. */
  public long endpointAddress(int index) {
    int local = connections.localIndex(index);
    return local < 0
        ? connections.remoteEndpointAddress(index)
        : onGpu.address + localEndpointOffset(local);
  }

  /** Returns the address of a queue's status, which is allocated on first use. */
  public long statusAddress(int queueIndex) {
    if (statuses[queueIndex] == 0) {
      statuses[queueIndex] = onHost.allocate(KernelStatus.BYTES);
    }
    return statuses[queueIndex];
  }

  public KernelStatus status(int queueIndex) {
    return new KernelStatus(
        MemorySegment.ofAddress(statusAddress(queueIndex)).reinterpret(KernelStatus.BYTES));
  }

  /**
   * Writes the constants, given the memory of all ranks that were set up together with this one.
   */
  public void initialize(List<DeviceCommMemory> group) {
    StructWriter image = new StructWriter((int) onGpu.bytes);
    for (int i = 0; i < group.size(); i++) {
      image.putLong(DEVICE_COMM.offset("groupStatuses") + 8 * i, group.get(i).statusAddress(0));
    }
    // Only a fused kernel reads that word, and only its ranks are sure to have access to it.
    DeviceCommMemory first = connections.canFuse ? group.getFirst() : this;
    image.putLong(
        DEVICE_COMM.offset("groupFailed"), first.deviceComm() + DEVICE_COMM.offset("anyFailed"));
    image.putLong(DEVICE_COMM.offset("abort"), abortWord.address());
    image.putLong(DEVICE_COMM.offset("endpoints"), deviceComm() + tableOffset);
    for (int peer : connections.localPeers()) {
      for (int kind = FifoEndpoint.COLLECTIVES; kind <= FifoEndpoint.TRANSFERS; kind++) {
        int receiving = FifoEndpoint.index(kind, peer, connections.grid.ranks());
        for (int index = receiving; index <= receiving + 1; index++) {
          image.putLong(tableOffset + index * Long.BYTES, endpointAddress(index));
        }
      }
    }
    writeWorkspaceAddresses(image);
    device.memory().upload(image.asSegment(), deviceComm());
  }

  /** Gives the kernels the workspace's new addresses, and keeps their counters. None may run. */
  void updateWorkspaceAddresses() {
    StructWriter image = new StructWriter((int) onGpu.bytes);
    writeWorkspaceAddresses(image);
    upload(image, DEVICE_COMM.offset("peers"), (long) MAX_RANKS * PEER_CHANNELS.bytes());
    upload(image, DEVICE_COMM.offset("scratch"), Long.BYTES);
    for (int local = 0; local < 4 * connections.localPeers().size(); local++) {
      upload(image, localEndpointOffset(local), FifoEndpoint.CONSTANT_BYTES);
    }
  }

  private void upload(StructWriter image, long at, long bytes) {
    device.memory().upload(image.asSegment().asSlice(at, bytes), deviceComm() + at);
  }

  /** Sets whether every kernel fails before it sends a message. None may be running. */
  void setKernelsFail(boolean fail) {
    MemorySegment word = MemorySegment.ofArray(new long[] {fail ? 1 : 0});
    device.memory().upload(word, deviceComm() + DEVICE_COMM.offset("failed"));
  }

  private void writeWorkspaceAddresses(StructWriter image) {
    image.putLong(DEVICE_COMM.offset("scratch"), scratch);
    Workspace workspace = connections.workspace;
    int rank = connections.rank;
    long firstChannel = workspace.areaLayout.firstChannel();
    for (int peer = 0;
        workspace.areaLayout.channels() > 0 && peer < connections.grid.ranks();
        peer++) {
      int at = DEVICE_COMM.offset("peers") + peer * PEER_CHANNELS.bytes();
      image.putLong(
          at + PEER_CHANNELS.offset("inbound"), workspace.area(peer, rank) + firstChannel);
      image.putLong(
          at + PEER_CHANNELS.offset("outbound"), workspace.area(rank, peer) + firstChannel);
    }
    int at = endpointsOffset;
    for (FifoEndpoint endpoint : connections.currentLocalEndpoints()) {
      endpoint.writeTo(image, at);
      at += FIFO_ENDPOINT.bytes();
    }
  }

  /** Writes the constants that the kernels of direct collectives take in their argument. */
  public void writeChannelConfig(StructWriter to, int at) {
    AreaLayout layout = connections.workspace.areaLayout;
    int ranks = connections.grid.ranks();
    boolean systemScope =
        layout.channels() > 0
            && IntStream.range(0, ranks).anyMatch(connections.workspace::needsSystemScope);
    to.putLong(at + CHANNEL_CONFIG.offset("comm"), deviceComm());
    to.putLong(at + CHANNEL_CONFIG.offset("mappings"), connections.bufferRegistry.mappingsOf(0));
    to.putInt(at + CHANNEL_CONFIG.offset("rank"), connections.rank);
    to.putInt(at + CHANNEL_CONFIG.offset("ranks"), ranks);
    to.putInt(at + CHANNEL_CONFIG.offset("channels"), layout.channels());
    to.putInt(at + CHANNEL_CONFIG.offset("systemScope"), systemScope ? 1 : 0);
    to.putInt(at + CHANNEL_CONFIG.offset("roundPackets"), layout.roundPackets());
    to.putInt(at + CHANNEL_CONFIG.offset("stagingBytes"), layout.stagingBytes());
    to.putInt(at + CHANNEL_CONFIG.offset("channelBytes"), layout.channelBytes());
  }
}
