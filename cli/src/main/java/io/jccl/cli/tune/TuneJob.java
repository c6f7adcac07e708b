package io.jccl.cli.tune;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.ReduceOp;
import io.jccl.call.CallKind;
import io.jccl.communicator.CommunicatorImpl;
import io.jccl.peers.HostCluster;
import io.jccl.plan.ClusterShape;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.Settings;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** One rank's connection to the others that run {@code jccl tune}. */
final class TuneJob implements AutoCloseable {
  static final Algorithm CONTROL_ALGORITHM = Algorithm.DOUBLING;

  /**
   * The user's settings that are cleared while tuning. The tuning file may be the one that is about
   * to be replaced. Compression and deterministic reduction change the size or the collective for
   * which a call is planned.
   */
  static final Map<String, String> CLEARED_SETTINGS =
      Map.of(
          Settings.ALGO.name(), "",
          Settings.TUNING_FILE.name(), "",
          Settings.COMPRESSION.name(), "",
          Settings.DETERMINISTIC.name(), "");

  /** The communicator on which the ranks synchronize and exchange times. */
  final Communicator control = join(CONTROL_ALGORITHM);

  static Config.Builder config() {
    Config.Builder config = Config.builder();
    CLEARED_SETTINGS.forEach(config::set);
    return config;
  }

  /** Opens a communicator of all ranks that uses one algorithm wherever it can. */
  static Communicator join(Algorithm algorithm) {
    String entries =
        Stream.of(CallKind.values())
            .filter(algorithm::supports)
            .map(kind -> kind + ":" + algorithm)
            .collect(Collectors.joining(";"));
    return Communicator.fromEnvironment(config().set(Settings.ALGO.name(), entries).build());
  }

  ClusterShape shape() {
    return ClusterShape.of(((CommunicatorImpl) control).ranksOnEachMachine());
  }

  /** Returns what the host's calls are planned for. The job must span machines. */
  HostCluster hostCluster() {
    return HostCluster.of(((CommunicatorImpl) control).peers());
  }

  /** Returns the maximum of all ranks' values. */
  double maxOverRanks(double local) {
    double[] value = {local};
    control.allReduce(Buffer.of(value), Buffer.of(value), ReduceOp.MAX);
    return value[0];
  }

  void printProgress(String text) {
    if (control.rank() == 0) {
      System.err.println("jccl tune: " + text);
    }
  }

  @Override
  public void close() {
    control.close();
  }
}
