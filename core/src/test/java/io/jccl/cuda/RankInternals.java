package io.jccl.cuda;

import static io.jccl.testing.PrivateFields.field;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.Communicator;
import io.jccl.CudaDevice;
import io.jccl.DataType;
import io.jccl.JcclException;
import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.call.ReduceOpKind;
import io.jccl.communicator.CommunicatorImpl;
import io.jccl.cuda.abi.BufferHandle;
import io.jccl.cuda.abi.DeviceStruct;
import io.jccl.cuda.abi.DirectPlan;
import io.jccl.cuda.abi.FifoEndpoint;
import io.jccl.cuda.abi.KernelLimits;
import io.jccl.cuda.abi.Structs;
import io.jccl.cuda.connect.DeviceCommMemory;
import io.jccl.cuda.connect.GpuConnections;
import io.jccl.cuda.plan.AreaLayout;
import io.jccl.cuda.plan.GridSizer;
import io.jccl.memory.HostBuffer;
import io.jccl.peers.RemotePeers;
import io.jccl.program.ChunkLayout;
import io.jccl.program.FifoAccess;
import io.jccl.program.Program;
import io.jccl.wait.Polling;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;
import java.util.function.Predicate;
import java.util.stream.IntStream;

/** Reads and changes what a GPU rank does not show to its users. */
final class RankInternals {
  private static final int SEND_HANDLE_PACKET = 3;

  private final Communicator comm;
  private final GpuScheduler scheduler;
  private final DeviceCommMemory commMemory;

  RankInternals(Communicator comm) {
    this.comm = comm;
    scheduler = (GpuScheduler) field(GpuRank.class, "scheduler", gpu());
    commMemory = (DeviceCommMemory) field(GpuScheduler.class, "commMemory", scheduler);
  }

  GpuRank gpu() {
    return Objects.requireNonNull(((CommunicatorImpl) comm).gpu());
  }

  CudaDevice device() {
    return CudaDevice.of(scheduler.device.ordinal());
  }

  long collectiveProgress() {
    return scheduler.connections.collectiveProgress();
  }

  /** Counts progress of the network for a while. Returns the longest pause between two counts. */
  Duration feignProgress(Duration time) throws InterruptedException {
    Object remote = field(GpuConnections.class, "remote", scheduler.connections);
    Object proxy = field(remote.getClass(), "proxy", remote);
    AtomicLong progress = (AtomicLong) field(proxy.getClass(), "collectiveProgress", proxy);
    long longest = 0;
    for (long start = System.nanoTime(), last = start; last - start < time.toNanos(); ) {
      Thread.sleep(10);
      progress.incrementAndGet();
      longest = Math.max(longest, System.nanoTime() - last);
      last = System.nanoTime();
    }
    return Duration.ofNanos(longest);
  }

  /** Returns how often the rank has asked a peer on another machine for a progress report. */
  long reportRequests() {
    RemotePeers remotePeers = ((CommunicatorImpl) comm).peers().remotePeers();
    Object connections = field(RemotePeers.class, "controlConnections", remotePeers);
    synchronized (connections) {
      return (long) field(connections.getClass(), "requestCount", connections);
    }
  }

  /** Returns the size of the slabs that hold the rank's slots for other machines. */
  long networkSlotBytes() {
    Object remote = field(GpuConnections.class, "remote", scheduler.connections);
    Object buffers = field(remote.getClass(), "netBuffers", remote);
    Map<?, ?> slabs = (Map<?, ?>) field(buffers.getClass(), "slabs", buffers);
    return slabs.values().stream().mapToLong(slab -> ((HostBuffer) slab).bytes()).sum();
  }

  /** Fails the rank as a background thread would, without telling the program. */
  void fail(JcclException cause) {
    scheduler.failureDetector.fail(cause);
  }

  boolean hasProxyEnded() {
    Object remote = field(GpuConnections.class, "remote", scheduler.connections);
    Object proxy = field(remote.getClass(), "proxy", remote);
    return (boolean) field(proxy.getClass(), "hasEnded", proxy);
  }

  GridSizer grid() {
    return scheduler.connections.grid;
  }

  /** Returns the longest all-reduce that takes one round of packets. */
  int oneRoundBytes() {
    return longestAllReduce(plan -> plan.isLowLatency && !plan.hasTwoRounds);
  }

  /** Returns the longest all-reduce that takes packets. */
  int twoRoundBytes() {
    return longestAllReduce(plan -> plan.isLowLatency);
  }

  /** Returns the longest all-reduce that is staged in one round, or else that takes packets. */
  int oneStagedRoundBytes() {
    return longestAllReduce(plan -> plan.isLowLatency || !plan.hasTwoRounds);
  }

  private int longestAllReduce(Predicate<DirectPlan> qualifies) {
    DirectPlan plan = new DirectPlan();
    int bytes = 0;
    for (int bit = 1 << 24; bit > 0; bit /= 2) {
      scheduler.connections.directPlanner.plan(CallKind.ALL_REDUCE, bytes + bit, 0, plan);
      bytes += qualifies.test(plan) ? bit : 0;
    }
    return bytes;
  }

  /** Returns the longest transfer that takes packets, between GPUs with peer access. */
  int transferPacketBytes() {
    return areaLayout().fifos().slotPackets() * KernelLimits.PACKET_DATA_BYTES;
  }

  /** Returns the longest transfer that fits in the slots of a FIFO. */
  int transferSlotsBytes() {
    return areaLayout().fifos().transferSlot() * Program.SLOTS;
  }

  private AreaLayout areaLayout() {
    return scheduler.connections.directPlanner.layout();
  }

  /** Whether all peers in other processes have mapped the allocation that starts at an address. */
  boolean isExposed(long address) {
    long row = scheduler.connections.bufferRegistry.mappingsOf(comm.rank());
    return row != 0 && Arrays.stream(read(row, BufferHandle.ENTRIES)).anyMatch(at -> at == address);
  }

  /** Waits until one of the rank's kernels reports that it is waiting for a peer. */
  void awaitStall() {
    BooleanSupplier hasStalled =
        () -> scheduler.queues.stream().anyMatch(queue -> queue.status.stalledAt() != 0);
    assertThat(Polling.until(hasStalled, Duration.ofSeconds(10).toNanos())).as("stalled").isTrue();
  }

  /** Returns the sum of one field of {@code ChannelState} over all channels. */
  long channelTotal(String field) {
    return Arrays.stream(channelStates(field)).sum();
  }

  /** Returns one field of each channel's {@code ChannelState}. */
  long[] channelStates(String field) {
    long[] words = read(channels(), KernelLimits.MAX_CHANNELS * Structs.CHANNEL_STATE.bytes() / 8);
    return IntStream.range(0, KernelLimits.MAX_CHANNELS)
        .mapToLong(channel -> words[channelField(channel, field) / 8])
        .toArray();
  }

  /** Whether all ranks have sent a handle, on a channel that has run one round since some state. */
  boolean lastHeadersHaveHandles(long[] roundsBefore) {
    long[] rounds = channelStates("round");
    int channel = Arrays.mismatch(rounds, roundsBefore);
    int slotPackets = KernelLimits.HEADER_PACKETS + 2 * areaLayout().roundPackets();
    long packet = rounds[channel] % 2 * slotPackets + SEND_HANDLE_PACKET;
    long offset =
        (long) channel * areaLayout().channelBytes()
            + Structs.CHANNEL_FLAGS.bytes()
            + packet * KernelLimits.PACKET_BYTES;
    // Each peer has an inbound and an outbound address. The low half of each word has data.
    long[] areas =
        read(commMemory.deviceComm() + Structs.DEVICE_COMM.offset("peers"), 2 * comm.size());
    return IntStream.range(0, areas.length)
        .filter(area -> area / 2 != comm.rank())
        .mapToObj(area -> read(areas[area] + offset, 2))
        .allMatch(words -> (int) (words[0] | words[1]) != 0);
  }

  /** Makes the rank count a staged call on some memory, without running one. */
  void countStagedCall(long address, long bytes) {
    long _ = scheduler.connections.bufferRegistry.handleOf(address, bytes, null);
    scheduler.connections.bufferRegistry.endGroup();
  }

  /** Makes every channel go on as if it had run this many rounds. */
  void skipChannelsTo(long round) {
    for (int channel = 0; channel < areaLayout().channels(); channel++) {
      write(channels() + channelField(channel, "round"), round);
    }
  }

  private long channels() {
    return commMemory.deviceComm() + Structs.DEVICE_COMM.offset("channels");
  }

  private static int channelField(int channel, String field) {
    return channel * Structs.CHANNEL_STATE.bytes() + Structs.CHANNEL_STATE.offset(field);
  }

  /** Returns the FIFO accesses of the program that a call of some bytes runs, with root 0. */
  List<FifoAccess> fifosOf(CallKind kind, long bytes) {
    Call call = new Call();
    call.reset(kind, DataType.UINT8, ReduceOpKind.SUM, 0);
    call.count = bytes;
    return scheduler.connections.gpuPlanner.prepare(call, new ChunkLayout()).steps().stream()
        .flatMap(step -> step.fifos().stream())
        .toList();
  }

  /** Makes the FIFOs of one kind to and from a peer go on as after this many messages. */
  void skipFifosTo(int fifoKind, int peer, long message) {
    int receiving = FifoEndpoint.index(fifoKind, peer, comm.size());
    for (int index = receiving; index <= receiving + 1; index++) {
      long endpoint = commMemory.endpointAddress(index);
      write(endpoint + Structs.FIFO_ENDPOINT.offset("completed"), message);
    }
    DeviceStruct controlBlock = (DeviceStruct) field(Structs.class, "FIFO_CONTROL_BLOCK", null);
    write(
        scheduler.connections.endpoint(receiving).local() + controlBlock.offset("released"),
        message);
  }

  private long[] read(long address, int count) {
    long[] words = new long[count];
    scheduler.device.memory().download(address, MemorySegment.ofArray(words));
    return words;
  }

  private void write(long address, long word) {
    scheduler.device.memory().upload(MemorySegment.ofArray(new long[] {word}), address);
  }
}
