package io.jccl.cli.doctor;

import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.CudaDevice;
import io.jccl.JcclException;
import io.jccl.cli.text.Printable;
import io.jccl.communicator.CommunicatorImpl;
import io.jccl.cuda.GpuDevice;
import io.jccl.cuda.driver.CudaInstallation.InstalledGpu;
import io.jccl.os.HostInfo;
import io.jccl.peers.RankLayout;
import io.jccl.plugin.PluginSearch;
import io.jccl.rdma.PortSelector;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Runs the checks of {@code jccl doctor} on one rank. */
public final class Doctor {
  /**
   * The time-out if JCCL_TIMEOUT is not set. The usual ten minutes are too long to wait for the
   * news that a rank is missing.
   */
  private static final Duration DEFAULT_TIMEOUT = Duration.ofSeconds(60);

  private final List<Check> checks = new ArrayList<>(JavaChecks.run());
  private final List<LinkMeasurement> links = new ArrayList<>();
  private final Settings settings;
  private final Map<String, String> overrides;
  private final Duration timeout;
  private final List<InstalledGpu> gpus;
  private final PluginSearch plugins;
  private final PortSelector rdma;

  private Doctor(SettingChecks settingChecks) {
    settings = settingChecks.settings();
    overrides = settingChecks.overrides();
    timeout =
        settings.raw(Settings.TIMEOUT).isPresent()
            ? settings.get(Settings.TIMEOUT)
            : DEFAULT_TIMEOUT;
    GpuChecks cuda = GpuChecks.run();
    gpus = cuda.usable();
    checks.addAll(settingChecks.checks());
    checks.addAll(cuda.checks());
    checks.add(NetworkChecks.interfaces(settings));
    plugins = PluginSearch.run(settings, new Log(settings, -1), () -> GpuDevice.makeAnyCurrent(0));
    checks.addAll(PluginChecks.of(plugins));
    rdma = PortSelector.tested(settings);
    if (plugins.plugin() == null) {
      checks.addAll(RdmaChecks.of(rdma, settings));
    }
    checks.addAll(
        ResourceLimits.current()
            .checks(!rdma.all().isEmpty() && PortSelector.disablingSetting(settings).isEmpty()));
    checks.add(ResourceLimits.sharedMemory());
  }

  /**
   * Runs all checks. Rank 0 returns the report for the whole job, and the other ranks return empty.
   * If the job fails, each rank returns its own report.
   */
  public static Optional<DoctorReport> run() {
    SettingChecks settingChecks;
    try {
      settingChecks = new SettingChecks(System.getenv());
    } catch (IllegalArgumentException e) {
      String fix = "correct or remove the file; no other check can run until then";
      return localReport(List.of(Check.error("settings", e, fix)));
    }
    return new Doctor(settingChecks).joinAndCheck();
  }

  private static Optional<DoctorReport> localReport(List<Check> checks) {
    return Optional.of(
        DoctorReport.of(List.of(Printable.of(HostInfo.name())), List.of(checks), List.of()));
  }

  private Optional<DoctorReport> joinAndCheck() {
    long start = System.nanoTime();
    try (Communicator comm = Communicator.fromEnvironment(config().build())) {
      boolean spansMachines = ((CommunicatorImpl) comm).peers().layout().machines() > 1;
      checks.addAll(SettingChecks.unsupported(settings, spansMachines, !gpus.isEmpty()));
      if (comm.size() > 1) {
        return checkJob((CommunicatorImpl) comm, (System.nanoTime() - start) / 1e9);
      }
      checkAllReduceOnThreads();
    } catch (IllegalArgumentException e) {
      checks.add(Check.error("job", e, "correct this in the job's script or launcher"));
    } catch (JcclException e) {
      checks.add(
          Check.error(
              "job",
              e,
              "fix any other errors first; start jccl doctor on every rank; and between machines,"
                  + " open the firewall to JCCL_PORT and JCCL_PORT_RANGE"));
    }
    return localReport(checks);
  }

  private void checkAllReduceOnThreads() {
    Config host = config().build();
    checks.add(AllReduceCheck.checkThreads(List.of(host, host), "2 threads, on host memory"));
    if (!gpus.isEmpty()) {
      int ranks = Math.max(2, gpus.size());
      String description = ranks + " threads, on " + (gpus.size() == 1 ? "one GPU" : "a GPU each");
      try {
        List<Config> configs = IntStream.range(0, ranks).mapToObj(this::gpuConfig).toList();
        checks.addAll(withWarnings(() -> AllReduceCheck.checkThreads(configs, description)));
      } catch (JcclException noContext) {
        checks.add(AllReduceCheck.failed(description, noContext));
      }
    }
  }

  private Optional<DoctorReport> checkJob(CommunicatorImpl comm, double waitedSeconds) {
    RankLayout layout = comm.peers().layout();
    int localRank = layout.localRankOf(comm.rank());
    RecordExchange exchange = new RecordExchange(comm);
    String gpu = gpus.isEmpty() ? null : gpus.get(localRank % gpus.size()).busId();
    List<RankInfo> rankInfos =
        exchange.allGather(
            new RankInfo(comm.rank(), HostInfo.name(), gpu, waitedSeconds), RankInfo.class);
    checks.add(checkLinksAndAllReduce(comm, rankInfos, false));
    if (rankInfos.stream().allMatch(rankInfo -> rankInfo.gpu() != null)) {
      checks.addAll(withWarnings(() -> checkGpus(comm, rankInfos, localRank)));
    } else if (gpu != null) {
      checks.add(
          Check.info(AllReduceCheck.ID, "not run on GPUs, because some ranks have no working GPU"));
    }
    List<Check[]> byRank = exchange.gather(checks.toArray(Check[]::new), Check[].class);
    if (comm.rank() != 0) {
      return Optional.empty();
    }
    List<Check> common = new ArrayList<>(JobChecks.of(rankInfos, layout));
    common.addAll(LinkChecks.of(links, rankInfos));
    return Optional.of(
        DoctorReport.of(
            rankInfos.stream().map(RankInfo::host).toList(),
            byRank.stream()
                .map(rankChecks -> Stream.concat(Stream.of(rankChecks), common.stream()).toList())
                .toList(),
            links));
  }

  private Check checkGpus(CommunicatorImpl comm, List<RankInfo> rankInfos, int localRank) {
    try (Communicator onGpus = Communicator.fromEnvironment(gpuConfig(localRank))) {
      return checkLinksAndAllReduce((CommunicatorImpl) onGpus, rankInfos, true);
    } catch (JcclException | IllegalArgumentException e) {
      return AllReduceCheck.failed(describeRanks(comm, true), e);
    }
  }

  /**
   * Runs the GPU all-reduce, and reports the warnings that it logs as checks. Some faults only
   * appear when GPUs are used, such as peer writes that an IOMMU drops.
   */
  private static List<Check> withWarnings(Supplier<Check> gpuAllReduce) {
    Set<String> warnings = new ConcurrentSkipListSet<>();
    Check result = Log.withWarningListener(warnings::add, gpuAllReduce);
    if (result.isError()) {
      return List.of(result); // The warnings would only repeat the error.
    }
    String fix = "follow the warning's advice; a job on these GPUs would log the same warning";
    return Stream.concat(
            warnings.stream().map(text -> Check.warning("gpu-use", text, fix)), Stream.of(result))
        .toList();
  }

  private Check checkLinksAndAllReduce(
      CommunicatorImpl comm, List<RankInfo> rankInfos, boolean onGpus) {
    links.addAll(
        new LinkBenchmark(
                comm,
                new TransportDetector(
                    comm.peers(), settings, plugins.plugin(), rdma.all(), rankInfos, onGpus))
            .run());
    return AllReduceCheck.check(List.of(comm), describeRanks(comm, onGpus));
  }

  private static String describeRanks(Communicator comm, boolean onGpus) {
    return comm.size() + " ranks, on " + (onGpus ? "GPUs" : "host memory");
  }

  /**
   * Returns the config of a GPU rank. Its time-out is halved, so that a rank that fails on the GPU
   * returns before the other ranks time out on the host communicator.
   */
  private Config gpuConfig(int localRank) {
    return config()
        .timeout(timeout.dividedBy(2))
        .device(CudaDevice.of(localRank % gpus.size()))
        .build();
  }

  /**
   * Returns the base config. Tracing is off, because {@code jccl trace} would mistake this run for
   * the user's latest job.
   */
  private Config.Builder config() {
    Config.Builder config = Config.builder();
    overrides.forEach(config::set);
    return config.set(Settings.TRACE_DIR.name(), "").timeout(timeout);
  }
}
