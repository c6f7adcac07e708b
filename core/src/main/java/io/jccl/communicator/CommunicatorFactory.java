package io.jccl.communicator;

import static java.util.Objects.requireNonNull;

import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.UniqueId;
import io.jccl.bootstrap.Bootstrap;
import io.jccl.bootstrap.BootstrapClient;
import io.jccl.bootstrap.UniqueIdCodec;
import io.jccl.launch.JobSecret;
import io.jccl.launch.LaunchInfo;
import io.jccl.net.BootstrapHandle;
import io.jccl.net.Secret;
import io.jccl.os.Errors;
import io.jccl.os.OpenFiles;
import io.jccl.peers.LocalPeers;
import io.jccl.peers.Peers;
import io.jccl.settings.Settings;
import io.jccl.wait.Threads;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.stream.IntStream;

/** Implements the static factory methods of {@link Communicator} and {@link UniqueId}. */
public final class CommunicatorFactory {
  private CommunicatorFactory() {}

  /** Returns the content of a new id. */
  public static byte[] newId() {
    OpenFiles.checkSpare();
    Settings settings = Settings.of(Map.of());
    return settings.find(Settings.COMM_ID).isPresent()
        ? UniqueIdCodec.atCommId(JobSecret.bytes(settings))
        : UniqueIdCodec.create(settings);
  }

  public static Communicator fromEnvironment(Config config) {
    OpenFiles.checkSpare();
    Settings settings = RankInitParams.settingsOf(config);
    LaunchInfo launch = LaunchInfo.next(settings);
    if (launch.isReplacement()) {
      return HostCallWarmUp.during(
          config, launch.size(), () -> new ReplacementJoin(config, settings).join(launch.rank()));
    }
    return join(RankInitParams.of(launch.handle(), launch.size(), config, settings), launch.rank());
  }

  public static Communicator initRank(int size, UniqueId id, int rank, Config config) {
    OpenFiles.checkSpare();
    Settings settings = RankInitParams.settingsOf(config);
    return join(RankInitParams.of(handle(id, settings), size, config, settings), rank);
  }

  static BootstrapHandle handle(UniqueId id, Settings settings) {
    if (id == null) {
      throw new IllegalArgumentException("id is null; expected the UniqueId that all ranks share");
    }
    return UniqueIdCodec.handle(id, settings);
  }

  public static List<Communicator> initAll(int size, Config config) {
    checkSize(size, LocalPeers.MAX_RANKS);
    return initAll(Collections.nCopies(size, config));
  }

  public static List<Communicator> initAll(List<Config> configs) {
    if (configs == null) {
      throw new IllegalArgumentException("ranks is null; expected a Config for each rank");
    }
    OpenFiles.checkSpare();
    int size = configs.size();
    checkSize(size, LocalPeers.MAX_RANKS);
    List<Settings> settings = configs.stream().map(RankInitParams::settingsOf).toList();
    boolean needsBootstrap =
        size > 1
            && (IntStream.range(0, size)
                    .anyMatch(
                        r ->
                            !RankInitParams.sharesMemory(configs.get(r), settings.get(r))
                                || RankInitParams.actsAsProcess(configs.get(r), settings.get(r)))
                || settings.stream().map(each -> each.find(Settings.HOSTID)).distinct().count()
                    > 1);
    BootstrapHandle handle =
        needsBootstrap
            ? UniqueIdCodec.createHandle(settings.getFirst())
            : BootstrapHandle.ofCreator(Secret.random(), List.of());
    List<RankInitParams> members =
        IntStream.range(0, size)
            .mapToObj(
                rank -> RankInitParams.of(handle, size, configs.get(rank), settings.get(rank)))
            .toList();
    return HostCallWarmUp.during(
        configs.getFirst(),
        size,
        () ->
            needsBootstrap ? joinConcurrently(members) : CommunicatorAssembler.ofThreads(members));
  }

  private static Communicator join(RankInitParams params, int rank) {
    return HostCallWarmUp.during(
        params.config(), params.size(), () -> join(params, rank, () -> {}));
  }

  /**
   * Bootstraps one rank and builds its communicator. {@code checkParent} can end the wait by
   * throwing.
   */
  static Communicator join(RankInitParams params, int rank, Runnable checkParent) {
    checkSize(params.size(), BootstrapHandle.MAX_RANKS);
    params.checkRank(rank);
    if (params.size() == 1) {
      BootstrapClient.endSession(params.handle());
      return CommunicatorAssembler.ofThreads(List.of(params)).getFirst();
    }
    try (InProcessRendezvous.RankRegistration registration =
        InProcessRendezvous.register(params, rank)) {
      Peers peers =
          Bootstrap.run(params.startInit(rank, checkParent), registration::areAllRegistered);
      if (peers == null) {
        return requireNonNull(registration.communicatorIfAllRegistered());
      }
      Communicator local;
      try {
        local = peers.remotePeers() == null ? registration.communicatorIfAllRegistered() : null;
      } catch (RuntimeException e) {
        peers.close();
        throw e;
      }
      if (local == null) {
        return CommunicatorAssembler.of(params, peers);
      }
      peers.close();
      return local;
    }
  }

  /**
   * Initializes ranks of this process that must act as several processes or machines. The bootstrap
   * blocks, so each rank gets its own thread.
   */
  private static List<Communicator> joinConcurrently(List<RankInitParams> members) {
    List<CompletableFuture<Communicator>> ranks =
        Threads.runInParallel(
            members.size(), rank -> "jccl-init-" + rank, rank -> join(members.get(rank), rank));
    try {
      return ranks.stream().map(CompletableFuture::join).toList();
    } catch (CompletionException e) {
      ranks.stream()
          .filter(rank -> !rank.isCompletedExceptionally())
          .forEach(rank -> rank.join().close());
      throw e.getCause() instanceof RuntimeException known
          ? known
          : Errors.internal("init failed unexpectedly", e);
    }
  }

  private static void checkSize(int size, int maxSize) {
    if (size < 1 || size > maxSize) {
      throw new IllegalArgumentException(
          "size is " + size + "; expected 1 to " + maxSize + " ranks");
    }
  }
}
