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

  /**
   * Returns the cluster and network that the flags describe. A tuning file's measured winners are
   * kept only if both are the same as in that file.
   */
  Tuning toTuning(Settings settings) {
    Optional<Tuning> measured =
        tuningFile != null ? Optional.of(TuningFile.read(tuningFile)) : TuningFile.of(settings);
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

  /** Returns the cluster of GPUs that the flags and {@code NCCL_TOPO_FILE} describe. */
  SimulatedGpus toGpus(CallKind kind, Settings settings) {
    OptionValidator.refuseIf(reduction != null, "--reduction", "it is for host memory");
    OptionValidator.refuseIf(tuningFile != null, "--tuning-file", "it is for host memory");
    if (hosts == null) {
      throw new IllegalArgumentException("--simulate --device cuda needs --hosts");
    }
    OptionValidator.checkRange("--hosts", hosts, 2, MAX_RANKS);
    GpuMachine machine = gpuMachine(settings, MAX_RANKS / hosts);
    if (inside != null) {
      machine = machine.withPeerRate(rate("--inside", inside, 0));
    }
    double known = machine.megabits() > 0 ? machine.megabits() * 1e6 / 8 : DEFAULT_ADAPTER_RATE;
    double adapterRate = rate("--bandwidth", bandwidth, known);
    double seconds = latency(LinkModel.RDMA_SECONDS);
    GpuSimulator simulator = new GpuSimulator(machine, hosts, adapterRate, seconds, kind, settings);
    return new SimulatedGpus(simulator, machine, hosts, adapterRate, seconds);
  }

  private GpuMachine gpuMachine(Settings settings, int maxRanks) {
    Optional<InputFile> file = settings.find(Settings.TOPO_FILE).map(InputFile::of);
    Optional<Topology> topology = file.map(TopologyReader::read);
    int available = topology.map(each -> each.gpus().size()).orElse(Integer.MAX_VALUE);
    if (available == 0) {
      throw file.orElseThrow()
          .parseError(
              "it does not say which devices are GPUs; use a file from NCCL_TOPO_DUMP_FILE");
    }
    int gpus =
        ranksPerHost != null ? ranksPerHost : topology.isPresent() ? available : DEFAULT_GPUS;
    int most = Math.min(Math.min(maxRanks, available), GpuPlanner.MAX_RANKS_WITH_RAILS);
    OptionValidator.checkRange("--ranks-per-host", gpus, 1, most);
    return topology.isPresent() ? GpuMachine.of(topology.get(), gpus) : GpuMachine.onASwitch(gpus);
  }

  private double latency(double otherwise) {
    return latency == null ? otherwise : MICRO * checkedValue("--latency", latency, "0");
  }

  static String describeRate(double bytesPerSecond) {
    return "%.4g Gbit/s = %.3g GB/s"
        .formatted(bytesPerSecond / NetworkModel.GBIT, bytesPerSecond / 1e9);
  }

  private ClusterShape cluster(Optional<ClusterShape> measured) {
    if (hosts == null && measured.filter(cluster -> cluster.machines() > 1).isEmpty()) {
      throw new IllegalArgumentException(
          "--simulate needs --hosts, or a file that jccl tune made on several machines");
    }
    int machines = hosts != null ? hosts : measured.orElseThrow().machines();
    int ranksPerMachine =
        ranksPerHost != null
            ? ranksPerHost
            : measured.map(ClusterShape::maxRanksPerMachine).orElse(1);
    OptionValidator.checkRange("--hosts", machines, 2, MAX_RANKS);
    OptionValidator.checkRange("--ranks-per-host", ranksPerMachine, 1, MAX_RANKS / machines);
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
