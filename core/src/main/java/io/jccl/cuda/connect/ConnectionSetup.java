package io.jccl.cuda.connect;

import io.jccl.cuda.abi.KernelLimits;
import io.jccl.cuda.driver.GpuContext;
import io.jccl.cuda.plan.AreaLayout;
import io.jccl.cuda.plan.DirectPlanner;
import io.jccl.cuda.plan.FifoLayout;
import io.jccl.cuda.plan.GridSizer;
import io.jccl.cuda.plan.ProgramLinks;
import io.jccl.memory.CleanupStack;
import io.jccl.os.Errors;
import io.jccl.peers.RankLayout;
import io.jccl.program.GpuPlanner;
import io.jccl.program.GpuTopology;
import io.jccl.settings.LogSubsystem;
import io.jccl.topology.RankPlacement;
import java.util.List;

/** Connects one rank's GPU to those of all its peers, while the peers do the same. */
public final class ConnectionSetup {
  private final GpuInitContext context;
  private final BootstrapExchange exchange;
  private final boolean areThreads;
  private final CleanupStack cleanup;
  private final int rank;
  private final RankLayout layout;
  private final List<Integer> localPeers;
  private final GpuTopologyExchange topology;
  private final GridSizer grid;

  /**
   * {@code areThreads} says that all ranks are set up together, and may use each other's addresses.
   */
  public ConnectionSetup(
      GpuInitContext context,
      BootstrapExchange exchange,
      boolean areThreads,
      CleanupStack cleanup) {
    this.context = context;
    this.exchange = exchange;
    this.areThreads = areThreads;
    this.cleanup = cleanup;
    rank = context.peers().rank();
    layout = context.peers().layout();
    localPeers = layout.ranksOnMachineOf(rank);
    topology = new GpuTopologyExchange(context, exchange);
    grid = GpuPeerInfo.gridSizer(topology.peerInfos);
  }

  @SuppressWarnings("try") // the CPU binding puts host memory near the GPU
  public GpuConnections connect() {
    context.gpu().spareStreams.reserve(grid.streamsToReserve());
    int areas = topology.areasPerBudget();
    ProgramLinks links = topology.links();
    FifoLayout programFifos = FifoLayout.forPrograms(grid, areas, links.havePackets());
    GpuTopology programTopology = links.topology(grid, programFifos);
    GpuPlanner gpuPlanner =
        new GpuPlanner(rank, programTopology, context.settings(), context.log());
    checkSamePrograms(gpuPlanner);
    boolean hasChannels =
        layout.machines() == 1
            && layout.size() <= KernelLimits.MAX_RANKS
            && localPeers.stream().noneMatch(topology::isStreamWaitMode);
    AreaLayout areaLayout =
        !hasChannels
            ? AreaLayout.withoutChannels(programFifos)
            : AreaLayout.withChannels(
                gpuPlanner.hasSchedules() ? programFifos : FifoLayout.forTransfers(grid, areas),
                grid,
                areas);

    RankPlacement placement = topology.placement;
    try (var _ = placement == null ? null : placement.bind(layout.localRankOf(rank))) {
      RegionExchange regions = new RegionExchange(context, topology.peerInfos, cleanup);
      PeerAccessProbe probe = new PeerAccessProbe(context, topology, regions, exchange, cleanup);
      boolean allHavePeerAccess =
          localPeers.stream()
              .allMatch(
                  one -> localPeers.stream().allMatch(other -> probe.hasPeerAccess(one, other)));
      // The registry must take messages before the last exchange lets a peer finish its set-up.
      BufferRegistry bufferRegistry =
          allHavePeerAccess ? bufferRegistry(regions) : BufferRegistry.NONE;
      Workspace workspace =
          new Workspace(context, topology, probe, areaLayout, regions, exchange, cleanup);
      RemoteEndpoints remoteEndpoints =
          layout.machines() > 1
              ? new RemoteEndpoints(
                  context, programTopology, topology.peerInfos, placement, cleanup)
              : null;
      if (remoteEndpoints != null) {
        connectRails(remoteEndpoints.netBuffers, probe);
      }
      localPeers.stream()
          .filter(peer -> peer != rank)
          .forEach(peer -> logTransport(peer, workspace));
      boolean isOneGpu = localPeers.stream().allMatch(peer -> topology.isSameGpu(rank, peer));
      return new GpuConnections(
          context,
          gpuPlanner,
          new DirectPlanner(grid, areaLayout, !allHavePeerAccess || !topology.isMesh()),
          workspace,
          bufferRegistry,
          remoteEndpoints,
          areThreads && allHavePeerAccess && isOneGpu,
          topology.isStreamWaitMode(rank));
    }
  }

  /** Finds the GPUs through which this rank sends on other rails. */
  private void connectRails(NetBuffers buffers, PeerAccessProbe probe) {
    // This is also a barrier, after which every proxy accepts connections.
    List<long[]> hasGpuDirect = exchange.allGather(buffers.usesGpuMemory() ? 1 : 0);
    buffers.useRailGpus(
        RailGpu.find(
            context,
            topology.peerInfos,
            peer -> hasGpuDirect.get(peer)[0] != 0 && probe.hasPeerAccess(rank, peer)));
  }

  /**
   * Throws if the ranks' settings select different programs, whose kernels would hang or corrupt a
   * call's data.
   */
  private void checkSamePrograms(GpuPlanner gpuPlanner) {
    List<long[]> all = exchange.allGather(gpuPlanner.fingerprint());
    for (int peer = 1; peer < all.size(); peer++) {
      if (all.get(peer)[0] != all.getFirst()[0]) {
        throw Errors.usage(
            ("these settings must be the same on all ranks with GPUs, but one differs between rank"
                    + " 0 and rank %d: NCCL_ALGO, NCCL_BUFFSIZE, the limits on channels and sockets,"
                    + " JCCL_DETERMINISTIC and JCCL_TUNING_FILE")
                .formatted(peer));
      }
    }
  }

  /**
   * Chooses how local peers reach this rank's buffers. Processes that share a GPU always stage,
   * because a sender that waited for its readers would cost a time slice.
   */
  private BufferRegistry bufferRegistry(RegionExchange regions) {
    if (areThreads) {
      return new InProcessRegistry(
          topology.peerInfos.stream()
              .map(each -> GpuContext.open(each.ordinal()))
              .distinct()
              .toList());
    }
    if (localPeers.size() == 1 || localPeers.stream().anyMatch(topology::isStreamWaitMode)) {
      return BufferRegistry.NONE;
    }
    IpcRegistry registry =
        new IpcRegistry(
            context, localPeers.stream().map(topology.peerInfos::get).toList(), cleanup);
    regions.router.forwardTo(registry);
    return registry;
  }

  private void logTransport(int peer, Workspace workspace) {
    context
        .log()
        .initInfo(
            workspace.isOnHost(peer) ? LogSubsystem.SHM : LogSubsystem.P2P,
            "Channel 00/0 : %d[%d] -> %d[%d] via %s"
                .formatted(
                    rank,
                    context.gpu().ordinal(),
                    peer,
                    topology.peerInfos.get(peer).ordinal(),
                    workspace.transportTo(peer)));
  }
}
