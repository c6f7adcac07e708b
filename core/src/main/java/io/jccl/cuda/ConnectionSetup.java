package io.jccl.cuda;

import static java.util.Objects.requireNonNull;

import io.jccl.memory.CleanupStack;
import io.jccl.os.Errors;
import io.jccl.peers.RankLayout;
import io.jccl.program.GpuPlanner;
import io.jccl.settings.LogSubsystem;
import io.jccl.topology.RankPlacement;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BiPredicate;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * Sets up the FIFOs between one rank and all its peers, while the peers do the same. A FIFO's slots
 * are in the receiver's GPU memory if the sender can access it, and otherwise in host memory. The
 * wait flags of a rank in stream-wait mode are in host memory too.
 */
final class ConnectionSetup {
  /**
   * The smallest buffer that peers read in place. The sender must then wait for its readers. That
   * is cheap on separate GPUs, but costs a time slice when processes share one, hence the second,
   * larger limit.
   */
  private static final long SHORTEST_LOAN = 256 << 10;

  private static final long SHORTEST_LOAN_IN_TURNS = 32 << 20;

  private final GpuInitContext context;
  private final BootstrapExchange exchange;
  private final boolean areThreads;
  private final CleanupStack cleanup;
  private final int rank;
  private final int size;
  private final RankLayout layout;
  private final List<Integer> near;
  private final GpuTopologyExchange topology;
  private final FifoLayout fifoLayout;

  ConnectionSetup(
      GpuInitContext context,
      BootstrapExchange exchange,
      boolean areThreads,
      CleanupStack cleanup) {
    this.context = context;
    this.exchange = exchange;
    this.areThreads = areThreads;
    this.cleanup = cleanup;
    rank = context.peers().rank();
    size = context.peers().size();
    layout = context.peers().layout();
    near = layout.ranksOnMachineOf(rank);
    topology = new GpuTopologyExchange(context, exchange);
    FifoLayout roomy = FifoLayout.of(layout);
    GpuPlanner gpuPlanner = gpuPlanner(roomy);
    checkSamePrograms(gpuPlanner);
    boolean isPlain = areThreads && allPairs(topology::mayMeet) && !gpuPlanner.hasSchedules();
    fifoLayout = isPlain ? roomy.shrunk() : roomy;
  }

  /**
   * Throws if the ranks' settings select different programs, whose kernels would hang or corrupt a
   * call's data.
   */
  private void checkSamePrograms(GpuPlanner gpuPlanner) {
    List<long[]> all = exchange.allGather(gpuPlanner.fingerprint());
    for (int peer = 1; peer < size; peer++) {
      if (all.get(peer)[0] != all.getFirst()[0]) {
        throw Errors.usage(
            ("these settings must be the same on all ranks with GPUs, but one differs between rank"
                 + " 0 and rank %d: NCCL_ALGO, NCCL_BUFFSIZE, the limits on channels and sockets,"
                 + " JCCL_DETERMINISTIC and JCCL_TUNING_FILE")
                .formatted(peer));
      }
    }
  }

  private GpuPlanner gpuPlanner(FifoLayout on) {
    return new GpuPlanner(rank, topology.topology(on.collectiveSlot()), context.settings());
  }

  private boolean allPairs(BiPredicate<Integer, Integer> test) {
    return near.stream().allMatch(one -> near.stream().allMatch(other -> test.test(one, other)));
  }

  @SuppressWarnings("try") // the CPU binding puts host memory near the GPU
  GpuConnections connect() {
    RankPlacement placement = topology.placement;
    try (IpcHandleExchange handleExchange =
            new IpcHandleExchange(context, topology, exchange, cleanup);
        var _ = placement == null ? null : placement.bind(layout.localRankOf(rank))) {
      boolean takesOnGpu =
          near.stream().anyMatch(peer -> peer != rank && topology.mayMeet(rank, peer));
      handleExchange.show(IpcMessageRouter.Topic.GPU_WINDOW, fifoLayout.bytes(takesOnGpu));
      PeerAccessProbe check =
          new PeerAccessProbe(context, topology, handleExchange, fifoLayout, exchange);
      boolean allMeet = allPairs(check::meet);
      IpcRegistry ipcRegistry = allMeet ? ipcRegistry(handleExchange) : null;
      long[] onHost = showOnHost(handleExchange, check);
      ProxyThread proxy = near.size() < size ? new ProxyThread(context, fifoLayout, cleanup) : null;
      List<FifoEndpoint> endpoints = new ArrayList<>();
      for (int channel = FifoEndpoint.COLLECTIVES; channel <= FifoEndpoint.TRANSFERS; channel++) {
        for (int peer = 0; peer < size; peer++) {
          endpoints.addAll(
              near.contains(peer)
                  ? nearEnds(channel, peer, check, onHost, ipcRegistry)
                  : requireNonNull(proxy).endpoints(channel, peer));
        }
      }
      near.stream().filter(peer -> peer != rank).forEach(peer -> logWay(peer, check));
      exchange.allGather(0); // Barrier: all peers have mapped this rank's regions.
      boolean isDirect = areThreads && allMeet;
      List<GpuDevice> gpus =
          isDirect
              ? topology.peerInfos.stream()
                  .map(each -> GpuDevice.open(each.ordinal()))
                  .distinct()
                  .toList()
              : List.of(context.gpu());
      return new GpuConnections(
          rank,
          GridSizer.of(topology.peerInfos),
          fifoLayout,
          gpuPlanner(fifoLayout),
          endpoints,
          isDirect,
          gpus,
          topology.sleeps(rank),
          ipcRegistry,
          proxy);
    }
  }

  /**
   * Creates the registry for zero-copy between processes. Returns null unless the machine has
   * several ranks and each is in a process of its own.
   */
  private @Nullable IpcRegistry ipcRegistry(IpcHandleExchange handleExchange) {
    long processes =
        near.stream().map(peer -> topology.peerInfos.get(peer).process()).distinct().count();
    if (near.size() == 1 || processes < near.size()) {
      return null;
    }
    long shortest = topology.sleeps(rank) ? SHORTEST_LOAN_IN_TURNS : SHORTEST_LOAN;
    IpcRegistry ipcRegistry = new IpcRegistry(context, shortest, cleanup);
    handleExchange.router.forwardTo(ipcRegistry);
    return ipcRegistry;
  }

  /**
   * Publishes this rank's FIFO region in host memory. Returns the address of each local rank's
   * region, or 0 where this rank does not need it.
   */
  private long[] showOnHost(IpcHandleExchange handleExchange, PeerAccessProbe check) {
    boolean stages = near.stream().anyMatch(peer -> !check.meet(rank, peer));
    handleExchange.show(
        IpcMessageRouter.Topic.HOST_WINDOW,
        stages || topology.sleeps(rank) ? fifoLayout.bytes(stages) : 0);
    long[] windows = new long[near.size()];
    for (int peer : near) {
      if (!check.meet(rank, peer) || topology.sleeps(peer) || (peer == rank && stages)) {
        handleExchange.await(IpcMessageRouter.Topic.HOST_WINDOW, peer);
        windows[layout.localRankOf(peer)] =
            handleExchange.open(IpcMessageRouter.Topic.HOST_WINDOW, peer);
      }
    }
    return windows;
  }

  private List<FifoEndpoint> nearEnds(
      int channel,
      int peer,
      PeerAccessProbe check,
      long[] onHost,
      @Nullable IpcRegistry ipcRegistry) {
    int here = layout.localRankOf(rank);
    int there = layout.localRankOf(peer);
    boolean meet = check.meet(rank, peer);
    long[] slots = meet ? check.windows : onHost;
    long nearBox = fifoLayout.box(channel, there);
    long farBox = fifoLayout.box(channel, here);
    boolean isFar =
        !meet || !topology.peerInfos.get(peer).gpu().equals(topology.peerInfos.get(rank).gpu());
    long table = ipcRegistry == null ? 0 : ipcRegistry.tableOf(there);
    return LongStream.of(
            slots[here] + fifoLayout.slots(channel, here, there),
            slots[there] + fifoLayout.slots(channel, there, here))
        .mapToObj(
            start ->
                new FifoEndpoint(
                    slots[here] + nearBox,
                    slots[there] + farBox,
                    start,
                    fifoLayout.slotBytes(channel),
                    table,
                    topology.sleeps(rank) ? onHost[here] + nearBox : 0,
                    topology.sleeps(peer) ? onHost[there] + farBox : 0,
                    peer,
                    isFar,
                    !meet))
        .toList();
  }

  private void logWay(int peer, PeerAccessProbe check) {
    GpuPeerInfo other = topology.peerInfos.get(peer);
    boolean meet = check.meet(rank, peer);
    String way =
        !meet ? "SHM/direct/direct" : other.isInThisProcess() ? "P2P/direct pointer" : "P2P/CUMEM";
    context
        .log()
        .initInfo(
            meet ? LogSubsystem.P2P : LogSubsystem.SHM,
            "Channel 00/0 : %d[%d] -> %d[%d] via %s"
                .formatted(rank, context.gpu().ordinal(), peer, other.ordinal(), way));
  }
}
