package io.jccl.cli.perf;

import io.jccl.call.CallKind;
import io.jccl.cli.simulator.GpuMachine;
import io.jccl.cli.simulator.GpuSimulator;
import io.jccl.cli.topo.TopologyReader;
import io.jccl.plan.ClusterShape;
import io.jccl.plan.LinkModel;
import io.jccl.plan.NetworkModel;
import io.jccl.plan.Tuning;
import io.jccl.plan.TuningFile;
import io.jccl.program.GpuPlanner;
import io.jccl.settings.Settings;
import io.jccl.topology.InputFile;
import io.jccl.topology.Topology;
import java.math.BigDecimal;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Model.OptionSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParseResult;

/** The flags of {@code jccl perf} that describe a cluster to simulate. */
public final class SimulationOptions {
  private static final int MAX_RANKS = 16384;
  private static final double MICRO = 1e-6;
  private static final int DEFAULT_GPUS = 8;
  private static final double DEFAULT_ADAPTER_RATE = 400 * NetworkModel.GBIT;

  private static final Set<String> SIMULATION_FLAGS =
      Set.of(
          "--hosts",
          "--ranks-per-host",
          "--bandwidth",
          "--latency",
          "--reduction",
          "--inside",
          "--tuning-file");
  private static final Set<String> COMMON_FLAGS =
      Set.of(
          "--simulate",
          "--minbytes",
          "--maxbytes",
          "--stepbytes",
          "--stepfactor",
          "--json",
          "--device");

  @Option(
      names = "--simulate",
      description =
          "Instead of running the collective, predict each algorithm's time on the cluster that the"
              + " following flags describe.")
  boolean simulate;

  @Option(names = "--hosts", paramLabel = "N", description = "Number of simulated machines.")
  @Nullable Integer hosts;

  @Option(
      names = "--ranks-per-host",
      paramLabel = "N",
      description = "Ranks per simulated machine. Default: 1, or with --device cuda its GPUs.")
  @Nullable Integer ranksPerHost;

  @Option(
      names = "--bandwidth",
      paramLabel = "GBIT",
      description =
          "Bandwidth of a machine's network link in each direction, in Gbit/s. Default: 10. With"
              + " --device cuda, that of each adapter. Default: that in NCCL_TOPO_FILE, or 400.")
  @Nullable BigDecimal bandwidth;

  @Option(
      names = "--latency",
      paramLabel = "MICROS",
      description =
          "One-way latency between machines, in microseconds. Default: 50, or with --device cuda 3.")
  @Nullable BigDecimal latency;

  @Option(
      names = "--reduction",
      paramLabel = "GBIT",
      description = "Rate at which one thread reduces or copies data, in Gbit/s. Default: 64.")
  @Nullable BigDecimal reduction;

  @Option(
      names = "--inside",
      paramLabel = "GBIT",
      description =
          "Rate of an all-reduce among the ranks of one machine, in Gbit/s. Default: 40. With"
              + " --device cuda, what each GPU can send to the others. Default: from the topology.")
  @Nullable BigDecimal inside;

  @Option(
      names = "--tuning-file",
      paramLabel = "FILE",
      description =
          "A file from jccl tune that provides the defaults for the six flags above. Default:"
              + " JCCL_TUNING_FILE.")
  @Nullable Path tuningFile;

  public boolean isEnabled() {
    return simulate;
  }

  /** Rejects simulation flags in a real run, and flags for a real run in a simulation. */
  public void check(ParseResult parsed) {
    for (OptionSpec option : parsed.matchedOptions()) {
      String name = option.longestName();
      if (SIMULATION_FLAGS.contains(name)) {
        OptionValidator.refuseIf(!simulate, name, "it needs --simulate");
      } else if (!COMMON_FLAGS.contains(name)) {
        OptionValidator.refuseIf(
            simulate && !Objects.equals(option.getValue(), option.initialValue()),
            option.shortestName(),
            "--simulate takes only sizes, --json, --device and the flags that describe a cluster");
      }
    }
  }

  /** Returns the process's settings, in which {@code --tuning-file} replaces its variable. */
  Settings settings() {
    return Settings.of(
        tuningFile == null ? Map.of() : Map.of(Settings.TUNING_FILE.name(), tuningFile.toString()));
  }

  /**
   * Returns the cluster and network that the flags describe. A tuning file's measured winners are
   * kept only if both are the same as in that file.
   */
  Tuning toTuning(Settings settings) {
    Optional<Tuning> measured = TuningFile.of(settings);
    NetworkModel defaults = measured.map(Tuning::network).orElse(NetworkModel.DEFAULT);
    NetworkModel network =
        new NetworkModel(
            latency(defaults.latency()),
            defaults.perMessage(),
            rate("--bandwidth", bandwidth, defaults.bandwidth()),
            defaults.burst(),
            rate("--reduction", reduction, defaults.reductionRate()),
            rate("--inside", inside, defaults.intraMachineRate()));
    ClusterShape cluster = cluster(measured.map(Tuning::cluster));
    return measured
        .filter(tuning -> tuning.cluster().equals(cluster) && tuning.network().equals(network))
        .orElse(new Tuning(cluster, network, List.of()));
  }

  /**
   * Returns the cluster of GPUs that the flags, {@code NCCL_TOPO_FILE} and the tuning file
   * describe. As in a job, the tuning file gives the rate only of adapters that report none.
   */
  SimulatedGpus toGpus(CallKind kind, Settings settings) {
    OptionValidator.refuseIf(reduction != null, "--reduction", "it is for host memory");
    Optional<Tuning> measured = TuningFile.of(settings);
    Optional<NetworkModel> network = measured.map(Tuning::network);
    Optional<Topology> topology = topology(settings);
    int machines = machines(measured.map(Tuning::cluster));
    GpuMachine machine = gpuMachine(topology, measured.map(Tuning::cluster), machines);
    double adapterShare = (double) machine.gpusPerAdapter() / machine.gpus();
    double known =
        machine.megabits() > 0
            ? machine.megabits() * 1e6 / 8
            : network.map(each -> each.bandwidth() * adapterShare).orElse(DEFAULT_ADAPTER_RATE);
    double adapterRate = rate("--bandwidth", bandwidth, known);
    double seconds = latency(network.map(NetworkModel::hopSeconds).orElse(LinkModel.RDMA_SECONDS));
    ClusterShape shape = ClusterShape.uniform(machines, machine.gpus());
    boolean usesWinners =
        bandwidth == null
            && latency == null
            && inside == null
            && measured
                .filter(file -> file.cluster().hasSameRanks(shape) && !file.gpuWinners().isEmpty())
                .isPresent();
    Settings planned =
        usesWinners ? settings : Settings.of(Map.of(Settings.TUNING_FILE.name(), ""));
    return new SimulatedGpus(
        new GpuSimulator(machine, machines, adapterRate, seconds, kind, planned),
        machine,
        machines,
        adapterRate,
        seconds,
        new SimulatedGpus.Assumed(
            topology.filter(GpuMachine::listsAdapters).isEmpty(),
            bandwidth == null && machine.megabits() == 0 && network.isEmpty(),
            latency == null && network.isEmpty(),
            inside == null && topology.filter(Topology::knowsNvLinks).isEmpty()),
        usesWinners);
  }

  private static Optional<Topology> topology(Settings settings) {
    Optional<InputFile> file = settings.find(Settings.TOPO_FILE).map(InputFile::of);
    Optional<Topology> topology = file.map(TopologyReader::read);
    if (topology.filter(each -> each.gpus().isEmpty()).isPresent()) {
      throw file.orElseThrow()
          .parseError(
              "it does not say which devices are GPUs; use a file from NCCL_TOPO_DUMP_FILE");
    }
    return topology;
  }

  private GpuMachine gpuMachine(
      Optional<Topology> topology, Optional<ClusterShape> measured, int machines) {
    Optional<Integer> available = topology.map(each -> each.gpus().size());
    int most = Math.min(available.orElse(Integer.MAX_VALUE), GpuPlanner.MAX_RANKS_WITH_RAILS);
    int gpus =
        ranksPerHost != null
            ? ranksPerHost
            : measured
                .map(ClusterShape::maxRanksPerMachine)
                .filter(ranks -> ranks <= most) // A job on host memory may have had more.
                .or(() -> available)
                .orElse(DEFAULT_GPUS);
    checkRanks(machines, gpus, most);
    GpuMachine machine =
        topology.isPresent() ? GpuMachine.of(topology.get(), gpus) : GpuMachine.onASwitch(gpus);
    return inside == null ? machine : machine.withPeerRate(rate("--inside", inside, 0));
  }

  private double latency(double otherwise) {
    return latency == null ? otherwise : MICRO * checkedValue("--latency", latency, "0");
  }

  static String describeRate(double bytesPerSecond) {
    return "%.4g Gbit/s = %.3g GB/s"
        .formatted(bytesPerSecond / NetworkModel.GBIT, bytesPerSecond / 1e9);
  }

  private int machines(Optional<ClusterShape> measured) {
    if (hosts == null && measured.filter(cluster -> cluster.machines() > 1).isEmpty()) {
      throw new IllegalArgumentException(
          "--simulate needs --hosts, or a file that jccl tune made on several machines");
    }
    int machines = hosts != null ? hosts : measured.orElseThrow().machines();
    OptionValidator.checkRange("--hosts", machines, 2, MAX_RANKS);
    return machines;
  }

  private static void checkRanks(int machines, int ranksPerMachine, int most) {
    OptionValidator.checkRange("--ranks-per-host", ranksPerMachine, 1, most);
    if (machines * ranksPerMachine > MAX_RANKS) {
      throw new IllegalArgumentException(
          "%d machines of %d ranks are %d ranks; --simulate takes at most %d, so lower --hosts or --ranks-per-host"
              .formatted(machines, ranksPerMachine, machines * ranksPerMachine, MAX_RANKS));
    }
  }

  private ClusterShape cluster(Optional<ClusterShape> measured) {
    int machines = machines(measured);
    int ranksPerMachine =
        ranksPerHost != null
            ? ranksPerHost
            : measured.map(ClusterShape::maxRanksPerMachine).orElse(1);
    checkRanks(machines, ranksPerMachine, MAX_RANKS);
    return hosts == null && ranksPerHost == null
        ? measured.orElseThrow()
        : ClusterShape.uniform(machines, ranksPerMachine);
  }

  private static double rate(String flag, @Nullable BigDecimal gigabits, double otherwise) {
    return gigabits == null
        ? otherwise
        : NetworkModel.GBIT * checkedValue(flag, gigabits, "0.000001");
  }

  private static double checkedValue(String flag, BigDecimal value, String min) {
    if (value.compareTo(new BigDecimal(min)) < 0 || value.doubleValue() > 1e9) {
      throw new IllegalArgumentException(
          flag + " is " + value + "; expected " + min + " to 1000000000");
    }
    return value.doubleValue();
  }
}
