package io.jccl.communicator;

import io.jccl.Config;
import io.jccl.CudaDevice;
import io.jccl.bootstrap.BootstrapRequest;
import io.jccl.bootstrap.InitDeadline;
import io.jccl.cuda.GpuDevice;
import io.jccl.engine.HostOperations;
import io.jccl.net.BootstrapHandle;
import io.jccl.net.Secret;
import io.jccl.peers.Peers;
import io.jccl.peers.RemotePeers;
import io.jccl.plan.SharedSettings;
import io.jccl.plan.SharedSettings.SharedSetting;
import io.jccl.plugin.PluginSearch;
import io.jccl.rdma.PortSelector;
import io.jccl.settings.Compression;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.net.InetAddress;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The parameters with which one rank joins a communicator.
 *
 * @param parentRanks each rank's number in the parent after a split or a shrink; otherwise empty
 * @param parentProgress the number of collectives that this rank completed in the parent; -1 if it
 *     has no parent
 * @param reachableAddress the address at which the ranks of the parent reach this rank
 */
record RankInitParams(
    BootstrapHandle handle,
    int size,
    List<Integer> parentRanks,
    long parentProgress,
    @Nullable InetAddress reachableAddress,
    Config config,
    Settings settings,
    Log log) {

  /** Reads a rank's settings, and throws if they are invalid. */
  static Settings settingsOf(Config config) {
    if (config == null) {
      throw new IllegalArgumentException("config is null; expected Config.builder().build()");
    }
    Settings settings = Settings.of(config.settings());
    if (settings.get(Settings.DETERMINISTIC)
        && settings.get(Settings.COMPRESSION) != Compression.NONE) {
      throw new IllegalArgumentException(
          "JCCL_COMPRESSION rounds between machines, so results depend on the layout; expected it"
              + " or JCCL_DETERMINISTIC, not both");
    }
    return settings;
  }

  static RankInitParams of(BootstrapHandle handle, int size, Config config, Settings settings) {
    Log log = new Log(settings, config.device().map(CudaDevice::ordinal).orElse(-1));
    log.logSettings(settings);
    return new RankInitParams(handle, size, List.of(), -1, null, config, settings, log);
  }

  /**
   * Returns the parameters for a communicator of some of these ranks. Its secret and label are
   * derived from this one's and from {@code purpose}.
   */
  RankInitParams child(String purpose, List<Integer> members, long completedCollectives) {
    BootstrapHandle inner =
        new BootstrapHandle(
            secret().derive(purpose),
            handle.label() + " " + purpose,
            List.of(),
            handle.serverHost());
    return successor(inner, members.size(), members, completedCollectives);
  }

  RankInitParams successor(
      BootstrapHandle next, int ranks, List<Integer> members, long completedCollectives) {
    return new RankInitParams(
        next, ranks, members, completedCollectives, reachableAddress, config, settings, log);
  }

  /** Returns these parameters with the address that the bootstrap has found to work. */
  RankInitParams withAddressFrom(Peers peers) {
    RemotePeers remotePeers = peers.remotePeers();
    return remotePeers == null
        ? this
        : new RankInitParams(
            handle,
            size,
            parentRanks,
            parentProgress,
            remotePeers.address(),
            config,
            settings,
            log);
  }

  RankInitParams withConfig(Config other) {
    Settings changed = other.settings().equals(config.settings()) ? settings : settingsOf(other);
    return new RankInitParams(
        handle, size, parentRanks, parentProgress, reachableAddress, other, changed, log);
  }

  Secret secret() {
    return handle.secret();
  }

  /** Returns whether this rank may share memory with others. */
  boolean sharesMemory() {
    return sharesMemory(config, settings);
  }

  /** Returns whether a rank must not take advantage of being a thread in its peers' process. */
  static boolean actsAsProcess(Config config, Settings settings) {
    return config.device().isPresent() && settings.get(Settings.AS_SEPARATE_GPUS);
  }

  /**
   * Returns whether a rank may share memory with others. As in NCCL, ranks with GPUs only fall back
   * to the network if both shared memory and peer-to-peer access are disabled.
   */
  static boolean sharesMemory(Config config, Settings settings) {
    return !settings.get(Settings.SHM_DISABLE)
        || (config.device().isPresent() && !settings.get(Settings.P2P_DISABLE));
  }

  /**
   * Logs the start of init, starts its deadline and returns the request for the bootstrap. {@code
   * checkParent} can end the wait by throwing.
   */
  BootstrapRequest startInit(int rank, Runnable checkParent) {
    log.info("comm %s rank %d nranks %d - Init START".formatted(name(), rank, size));
    InitDeadline deadline = new InitDeadline(settings.get(Settings.TIMEOUT), checkParent);
    String gpuBusId = config.device().map(device -> GpuDevice.gpuOf(device).busId()).orElse(null);
    return new BootstrapRequest(
        handle,
        rank,
        size,
        parentProgress,
        reachableAddress,
        settings,
        gpuBusId,
        () -> PortSelector.of(settings, gpuBusId).nearest(),
        () -> PluginSearch.offer(settings, log, gpuBusId, () -> enterGpuContext(rank)),
        sharesMemory(),
        this::sharedSettings,
        HostOperations::workspaceBytes,
        deadline);
  }

  /**
   * Makes the rank's GPU current on a network plug-in's thread. A plug-in that supports GPUs may
   * need a context even for host memory, so a rank without a GPU borrows one.
   */
  void enterGpuContext(int rank) {
    config
        .device()
        .ifPresentOrElse(
            device -> GpuDevice.gpuOf(device).makeCurrent(), () -> GpuDevice.makeAnyCurrent(rank));
  }

  private List<String> sharedSettings() {
    List<SharedSetting> sharedSettings = new ArrayList<>(SharedSettings.betweenMachines(settings));
    if (config.device().isPresent()) {
      sharedSettings.add(new SharedSetting("device", "device=<a GPU>"));
    }
    return sharedSettings.stream().map(SharedSetting::encoded).toList();
  }

  /** Returns the communicator's name in logs, which is the same on all ranks. */
  String name() {
    return secret().name("log").substring(0, 13);
  }

  void checkRank(int rank) {
    if (rank < 0 || rank >= size) {
      throw new IllegalArgumentException("rank is " + rank + "; expected 0 to " + (size - 1));
    }
  }
}
