package io.jccl.engine;

import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.CudaDevice;
import io.jccl.UniqueId;
import io.jccl.control.Health;
import io.jccl.control.Neighbours;
import io.jccl.control.Patience;
import io.jccl.control.ProcessNeighbours;
import io.jccl.control.ThreadNeighbours;
import io.jccl.cuda.GpuRank;
import io.jccl.host.HostOperations;
import io.jccl.launch.Launch;
import io.jccl.net.Secret;
import io.jccl.os.Errors;
import io.jccl.reduce.Reducer;
import io.jccl.settings.Settings;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/** Puts communicators together, for the factories of {@link Communicator}. */
public final class Communicators {
  private Communicators() {}

  public static Communicator fromEnvironment(Config config) {
    Launch launch = Launch.next(Settings.of(config == null ? Map.of() : config.settings()));
    return join(launch.invitation().secret(), launch.size(), launch.rank(), config);
  }

  public static Communicator initRank(int size, UniqueId id, int rank, Config config) {
    if (id == null) {
      throw new IllegalArgumentException("id is null; expected the UniqueId that all ranks share");
    }
    return join(Secret.of(id), size, rank, config);
  }

  public static List<Communicator> initAll(int size, Config config) {
    checkSize(size);
    return initAll(Collections.nCopies(size, config));
  }

  public static List<Communicator> initAll(List<Config> configs) {
    if (configs == null) {
      throw new IllegalArgumentException("ranks is null; expected a Config for each rank");
    }
    checkSize(configs.size());
    Secret secret = Secret.of(UniqueId.create());
    return joinThreads(
        configs.stream().map(config -> Membership.of(secret, configs.size(), config)).toList());
  }

  private static Communicator join(Secret secret, int size, int rank, Config config) {
    checkSize(size);
    Membership membership = Membership.of(secret, size, config);
    membership.checkRank(rank);
    if (size == 1) {
      return joinThreads(List.of(membership)).getFirst();
    }
    try (Room.Seat seat = Room.enter(membership, rank)) {
      Neighbours neighbours = meet(membership, rank, () -> {});
      Communicator local;
      try {
        local = seat.communicatorIfAllAreHere();
      } catch (RuntimeException e) {
        neighbours.close();
        throw e;
      }
      if (local == null) {
        return processRank(membership, neighbours);
      }
      neighbours.close();
      return local;
    }
  }

  /** One rank of a communicator that spans processes. {@code checkParent} can end the wait. */
  static Communicator joinProcesses(Membership membership, int rank, Runnable checkParent) {
    return processRank(membership, meet(membership, rank, checkParent));
  }

  /** All ranks of a communicator within this process. */
  static List<Communicator> joinThreads(List<Membership> members) {
    int size = members.size();
    List<CudaDevice> devices = members.stream().flatMap(m -> m.config().device().stream()).toList();
    if (!devices.isEmpty() && devices.size() < size) {
      throw new IllegalArgumentException(
          devices.size() + " of " + size + " ranks have a device; expected all or none");
    }
    List<Neighbours> views = ThreadNeighbours.create(size, HostOperations.workspaceBytes(size));
    List<Health> health =
        IntStream.range(0, size).mapToObj(r -> health(members.get(r), views.get(r))).toList();
    List<GpuRank> gpus;
    try {
      List<Settings> settings = members.stream().map(Membership::settings).toList();
      gpus = devices.isEmpty() ? List.of() : GpuRank.connect(devices, health, settings);
    } catch (RuntimeException e) {
      views.forEach(Neighbours::close);
      throw e;
    }
    if (gpus.isEmpty()) {
      Reducer.warmUp();
    }
    return IntStream.range(0, size)
        .<Communicator>mapToObj(
            r ->
                new Rank(
                    members.get(r),
                    views.get(r),
                    health.get(r),
                    gpus.isEmpty() ? null : gpus.get(r)))
        .toList();
  }

  private static Neighbours meet(Membership membership, int rank, Runnable checkParent) {
    int size = membership.size();
    Patience patience = new Patience(membership.settings().get(Settings.TIMEOUT), checkParent);
    membership
        .log()
        .info("comm %s rank %d nranks %d - Init START".formatted(membership.name(), rank, size));
    return ProcessNeighbours.join(
        membership.secret(), rank, size, HostOperations.workspaceBytes(size), patience);
  }

  private static Communicator processRank(Membership membership, Neighbours neighbours) {
    Health health = health(membership, neighbours);
    if (membership.config().device().isPresent()) {
      try (neighbours) {
        throw health.fail(
            Errors.usage(
                "ranks with a device must all be threads of one process, as from initAll"));
      }
    }
    Reducer.warmUp();
    return new Rank(membership, neighbours, health, null);
  }

  private static Health health(Membership membership, Neighbours neighbours) {
    return new Health(neighbours, membership.settings().get(Settings.TIMEOUT), membership.log());
  }

  private static void checkSize(int size) {
    if (size < 1 || size > Neighbours.MOST_RANKS) {
      throw new IllegalArgumentException(
          "size is " + size + "; expected 1 to " + Neighbours.MOST_RANKS + " ranks");
    }
  }
}
