package io.jccl.cli.doctor;

import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.CudaDevice;
import io.jccl.JcclException;
import io.jccl.cli.text.Printable;
import io.jccl.communicator.CommunicatorImpl;
import io.jccl.cuda.CudaInstallation.Gpu;
import io.jccl.os.HostInfo;
import io.jccl.peers.RankLayout;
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

/** One run of {@code jccl doctor}, as one of its ranks sees it. */
public final class Doctor {
  /** Unless the user has set one. Nobody waits ten minutes to hear that a rank is missing. */
  private static final Duration TIMEOUT = Duration.ofSeconds(60);

  private final List<Check> checks = new ArrayList<>(JavaChecks.run());
  private final List<LinkMeasurement> links = new ArrayList<>();
  private final Settings settings;
  private final Map<String, String> cleared;
  private final Duration timeout;
  private final List<Gpu> gpus;
  private final PortSelector rdma;

  private Doctor(SettingChecks given) {
    settings = given.settings();
    cleared = given.cleared();
    timeout = settings.raw(Settings.TIMEOUT).isPresent() ? settings.get(Settings.TIMEOUT) : TIMEOUT;
    GpuChecks cuda = GpuChecks.run();
    gpus = cuda.usable();
    checks.addAll(given.checks());
    checks.addAll(cuda.checks());
    checks.add(NetworkChecks.interfaces(settings));
    rdma = PortSelector.tried(settings);
    checks.addAll(RdmaChecks.of(rdma, settings));
    checks.addAll(
        ResourceLimits.here()
            .checks(!rdma.all().isEmpty() && PortSelector.veto(settings).isEmpty()));
    checks.add(ResourceLimits.sharedMemory());
  }

  /** Rank 0 reports for all. If the job breaks, each rank reports for itself. */
  public static Optional<DoctorReport> examine() {
    SettingChecks given;
    try {
      given = new SettingChecks(System.getenv());
    } catch (IllegalArgumentException e) {
      String fix = "correct the file, or move it away; no other check can be made until then";
      return alone(List.of(Check.error("settings", e, fix)));
    }
    return new Doctor(given).join();
  }

  private static Optional<DoctorReport> alone(List<Check> checks) {
    return Optional.of(
        DoctorReport.of(List.of(Printable.of(HostInfo.name())), List.of(checks), List.of()));
  }

  private Optional<DoctorReport> join() {
    long start = System.nanoTime();
    try (Communicator comm = Communicator.fromEnvironment(config().build())) {
      boolean spans = ((CommunicatorImpl) comm).peers().layout().machines() > 1;
      checks.addAll(SettingChecks.unsupported(settings, spans, !gpus.isEmpty()));
      if (comm.size() > 1) {
        return examineJob((CommunicatorImpl) comm, (System.nanoTime() - start) / 1e9);
      }
      sumAmongThreads();
    } catch (IllegalArgumentException e) {
      checks.add(Check.error("job", e, "correct what it names, in the job's script or launcher"));
    } catch (JcclException e) {
      checks.add(
          Check.error(
              "job",
              e,
              "put any other error right first; start jccl doctor on every rank; and between"
                  + " machines, open the firewall to JCCL_PORT and JCCL_PORT_RANGE"));
    }
    return alone(checks);
  }

  private void sumAmongThreads() {
    Config host = config().build();
    checks.add(AllReduceCheck.amongThreads(List.of(host, host), "2 threads, on host memory"));
    if (!gpus.isEmpty()) {
      int ranks = Math.max(2, gpus.size());
      String who = ranks + " threads, on " + (gpus.size() == 1 ? "one GPU" : "a GPU each");
      try {
        List<Config> configs = IntStream.range(0, ranks).mapToObj(this::onGpu).toList();
        checks.addAll(withWarnings(() -> AllReduceCheck.amongThreads(configs, who)));
      } catch (JcclException noContext) {
        checks.add(AllReduceCheck.failed(who, noContext));
      }
    }
  }

  private Optional<DoctorReport> examineJob(CommunicatorImpl comm, double waitedSeconds) {
    RankLayout layout = comm.peers().layout();
    int seat = layout.seatOf(comm.rank());
    RecordExchange exchange = new RecordExchange(comm);
    String gpu = gpus.isEmpty() ? null : gpus.get(seat % gpus.size()).busId();
    List<RankInfo> members =
        exchange.toAll(
            new RankInfo(comm.rank(), HostInfo.name(), gpu, waitedSeconds), RankInfo.class);
    checks.add(exercise(comm, members, false));
    if (members.stream().allMatch(member -> member.gpu() != null)) {
      checks.addAll(withWarnings(() -> exerciseGpus(comm, members, seat)));
    } else if (gpu != null) {
      checks.add(
          Check.info(
              AllReduceCheck.ID, "not tried on GPUs, since other ranks have none that works"));
    }
    List<Check[]> byRank = exchange.toFirst(checks.toArray(Check[]::new), Check[].class);
    if (comm.rank() != 0) {
      return Optional.empty();
    }
    List<Check> common = new ArrayList<>(JobChecks.of(members, layout));
    common.addAll(LinkChecks.of(links, members));
    return Optional.of(
        DoctorReport.of(
            members.stream().map(RankInfo::host).toList(),
            byRank.stream()
                .map(own -> Stream.concat(Stream.of(own), common.stream()).toList())
                .toList(),
            links));
  }

  private Check exerciseGpus(CommunicatorImpl comm, List<RankInfo> members, int seat) {
    try (Communicator onGpus = Communicator.fromEnvironment(onGpu(seat))) {
      return exercise((CommunicatorImpl) onGpus, members, true);
    } catch (JcclException | IllegalArgumentException e) {
      return AllReduceCheck.failed(who(comm, true), e);
    }
  }

  /** Some faults show only when GPUs are used, as do writes that an IOMMU swallows. */
  private static List<Check> withWarnings(Supplier<Check> sumOnGpus) {
    Set<String> warnings = new ConcurrentSkipListSet<>();
    Check sum = Log.overhear(warnings::add, sumOnGpus);
    if (sum.isError()) {
      return List.of(sum); // They are its echoes.
    }
    String fix = "do as it says; a job on these GPUs would warn of the same";
    return Stream.concat(
            warnings.stream().map(text -> Check.warning("gpu-use", text, fix)), Stream.of(sum))
        .toList();
  }

  private Check exercise(CommunicatorImpl comm, List<RankInfo> members, boolean onGpus) {
    links.addAll(
        new LinkBenchmark(
                comm, new TransportDetector(comm.peers(), settings, rdma.all(), members, onGpus))
            .run());
    return AllReduceCheck.check(List.of(comm), who(comm, onGpus));
  }

  private static String who(Communicator comm, boolean onGpus) {
    return comm.size() + " ranks, on " + (onGpus ? "GPUs" : "host memory");
  }

  /** Ranks that fail on the GPU must be back before the others give up waiting on the host. */
  private Config onGpu(int seat) {
    return config().timeout(timeout.dividedBy(2)).device(CudaDevice.of(seat % gpus.size())).build();
  }

  /** Leaves no trace, which {@code jccl trace} would take for the user's latest job. */
  private Config.Builder config() {
    Config.Builder config = Config.builder();
    cleared.forEach(config::set);
    return config.set(Settings.TRACE_DIR.name(), "").timeout(timeout);
  }
}
