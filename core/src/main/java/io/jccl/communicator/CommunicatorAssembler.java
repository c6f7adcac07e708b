package io.jccl.communicator;

import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.CudaDevice;
import io.jccl.call.Timeout;
import io.jccl.cuda.GpuDevice;
import io.jccl.cuda.GpuRank;
import io.jccl.cuda.connect.GpuInitContext;
import io.jccl.engine.HostOperations;
import io.jccl.health.FailureDetector;
import io.jccl.net.BootstrapHandle;
import io.jccl.net.Secret;
import io.jccl.os.Errors;
import io.jccl.peers.LocalPeers;
import io.jccl.peers.Peers;
import io.jccl.peers.RankLayout;
import io.jccl.peers.ThreadPeers;
import io.jccl.plan.Planner;
import io.jccl.reduce.Reducer;
import io.jccl.settings.Settings;
import io.jccl.topology.TopologyFiles;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.IntStream;

/** Builds communicators from their components, once the bootstrap has finished. */
final class CommunicatorAssembler {
  private CommunicatorAssembler() {}

  /** Builds all ranks of a communicator that lies within this process. */
  static List<Communicator> ofThreads(List<RankInitParams> members) {
    int size = members.size();
    List<CudaDevice> devices = members.stream().flatMap(m -> m.config().device().stream()).toList();
    if (!devices.isEmpty() && devices.size() < size) {
      throw new IllegalArgumentException(
          devices.size() + " of " + size + " ranks have a device; expected all or none");
    }
    RankLayout layout = RankLayout.oneMachine(size);
    members.forEach(
        member -> checkPlannerSettings(member, layout, members.getFirst().parentProgress()));
    applyTopologyFiles(members.getFirst(), 0, members.getFirst().parentProgress());
    List<LocalPeers> localPeers =
        ThreadPeers.create(layout.ranksOnMachineOf(0), HostOperations.workspaceBytes(size));
    List<Peers> peers =
        IntStream.range(0, size)
            .mapToObj(r -> new Peers(r, layout, localPeers.get(r), null))
            .toList();
    peers.forEach(
        each ->
            each.sharedState().publishParentProgress(members.get(each.rank()).parentProgress()));
    List<FailureDetector> failureDetectors =
        IntStream.range(0, size)
            .mapToObj(r -> failureDetector(members.get(r), peers.get(r)))
            .toList();
    List<GpuRank> gpus;
    try {
      List<GpuInitContext> contexts =
          IntStream.range(0, size)
              .boxed()
              .flatMap(
                  r -> gpuContext(members.get(r), peers.get(r), failureDetectors.get(r)).stream())
              .toList();
      gpus = devices.isEmpty() ? List.of() : GpuRank.connectThreads(contexts);
    } catch (RuntimeException e) {
      peers.forEach(Peers::close);
      throw e;
    }
    List<Communicator> ranks =
        IntStream.range(0, size)
            .<Communicator>mapToObj(
                r ->
                    new CommunicatorImpl(
                            members.get(r),
                            peers.get(r),
                            failureDetectors.get(r),
                            gpus.isEmpty() ? null : gpus.get(r))
                        .open(null))
            .toList();
    if (gpus.isEmpty()) {
      Reducer.checkVectorModule();
    }
    return ranks;
  }

  /**
   * Builds rank 0 of a communicator whose other ranks are all that rank again, so its collectives
   * never wait. It is not opened, and so is invisible to {@code jccl status}.
   */
  static CommunicatorImpl loopback(int size, Config config) {
    RankLayout layout = RankLayout.oneMachine(size);
    LocalPeers localPeers =
        ThreadPeers.loopback(layout.ranksOnMachineOf(0), HostOperations.workspaceBytes(size));
    Peers peers = new Peers(0, layout, localPeers, null);
    peers.sharedState().publishParentProgress(-1);
    BootstrapHandle handle = BootstrapHandle.ofCreator(Secret.of("loopback"), List.of());
    RankInitParams params =
        RankInitParams.of(handle, size, config, Settings.unchecked(Map.of(), config.settings()));
    return new CommunicatorImpl(params, peers, failureDetector(params, peers), null);
  }

  /**
   * Builds one rank of a communicator that spans processes or machines. The result takes ownership
   * of {@code peers}.
   */
  static Communicator of(RankInitParams params, Peers peers) {
    FailureDetector failureDetector = failureDetector(params, peers);
    GpuInitContext context = gpuContext(params, peers, failureDetector).orElse(null);
    CommunicatorImpl rank;
    try {
      checkPlannerSettings(params, peers.layout(), peers.parentProgress(0));
      applyTopologyFiles(params, peers.rank(), peers.parentProgress(0));
      rank =
          new CommunicatorImpl(
              params, peers, failureDetector, context == null ? null : new GpuRank());
    } catch (RuntimeException e) {
      try (peers) {
        // Failing the rank notifies its peers.
        failureDetector.fail(Errors.usage(String.valueOf(e.getMessage())));
      }
      throw e;
    }
    if (context == null) {
      Reducer.checkVectorModule();
    }
    return rank.open(context);
  }

  private static Optional<GpuInitContext> gpuContext(
      RankInitParams member, Peers peers, FailureDetector failureDetector) {
    return member
        .config()
        .device()
        .map(
            device ->
                new GpuInitContext(
                    GpuDevice.gpuOf(device),
                    peers,
                    failureDetector,
                    member.settings(),
                    member.log()));
  }

  /**
   * Checks the planner's settings against the layout, unless the communicator has a parent. A
   * tuning file describes the whole job, so a derived communicator need not fit it.
   */
  private static void checkPlannerSettings(
      RankInitParams params, RankLayout layout, long firstParentProgress) {
    if (firstParentProgress < 0) {
      Planner.check(params.settings(), layout.ranksPerMachine());
    }
  }

  /**
   * Applies the settings for topology files. This is skipped for a rank with a GPU, which applies
   * them during placement, and for a communicator whose parent has applied them.
   */
  private static void applyTopologyFiles(
      RankInitParams params, int rank, long firstParentProgress) {
    if (firstParentProgress < 0 && params.config().device().isEmpty()) {
      TopologyFiles.validateAndDump(params.settings(), rank == 0);
    }
  }

  private static FailureDetector failureDetector(RankInitParams params, Peers peers) {
    Timeout timeout = Timeout.of(params.settings().get(Settings.TIMEOUT));
    return new FailureDetector(params.name(), peers, timeout, params.log());
  }
}
