package io.jccl.cli.logs;

import io.jccl.cli.explain.Finding;
import io.jccl.cli.explain.Finding.Severity;
import io.jccl.cli.explain.Line;
import io.jccl.cli.explain.LinkCapacity;
import io.jccl.cli.explain.RunSummary.Setup;
import io.jccl.cli.text.Printable;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * Determines from a log how the ranks were connected.
 *
 * @param hosts the number of hosts in the benchmark's device list; 0 if there is no list
 */
public record LoggedConnections(JobLog log, long hosts) {
  private static final Pattern NODES = Pattern.compile("nNodes (\\d{1,6}) ");
  private static final Pattern NVLS_HEADS = Pattern.compile(": (\\d+(?: \\d+){0,18})$");
  private static final Pattern CHANNELS = Pattern.compile("^(\\d{1,4}) coll channels");
  private static final Pattern RINGS = Pattern.compile("^Channel 00/(\\d{1,4}) : [\\d ]+$");
  private static final Pattern CALL_RANKS = Pattern.compile("\\[nranks=(\\d{1,6})\\]");
  private static final Pattern NETWORK = Pattern.compile("^Using network (.{1,40})");
  private static final Pattern INTERFACE = Pattern.compile("\\[0\\]([^: ]{1,40}):");
  private static final Pattern VALUE = Pattern.compile(" to (\\w+)");
  private static final Pattern RING_GRAPH =
      Pattern.compile(
          "nChannels (\\d{1,3}), (?:bw|speed) (\\d{1,4}(?:\\.\\d+)?)/(\\d{1,4}(?:\\.\\d+)?), type"
              + " (\\w{3})/");

  public Optional<Integer> ranks() {
    return log.inits.size().or(() -> number(SetupMessage.CALL, CALL_RANKS));
  }

  /** Summarizes the job's setup; empty if the log says nothing about it. */
  public Optional<Setup> setup() {
    Setup setup =
        new Setup(
            log.count(SetupMessage.VERSION)
                .find(SetupMessage.LIBRARY)
                .map(v -> v.replace(" version", ""))
                .orElse(null),
            nodes().orElse(null),
            number(SetupMessage.CHANNELS, CHANNELS)
                .or(() -> number(SetupMessage.RING, RINGS))
                .orElse(null),
            network().map(Printable::of).orElse(null),
            transports(),
            log.inits.ready());
    return Optional.of(setup)
        .filter(any -> !any.equals(new Setup(null, null, null, null, List.of(), 0)));
  }

  private Optional<Integer> number(SetupMessage setupMessage, Pattern pattern) {
    return log.count(setupMessage).find(pattern).map(Integer::valueOf);
  }

  private Optional<Integer> nodes() {
    return number(SetupMessage.NODES, NODES)
        .or(() -> number(SetupMessage.ONE_NODE, NODES))
        .or(
            () ->
                log.count(SetupMessage.NVLS_HEADS)
                    .find(NVLS_HEADS)
                    .map(heads -> heads.split(" ", -1).length));
  }

  private Optional<String> network() {
    return hasSockets()
        ? Optional.of("Socket" + onInterface())
        : log.count(SetupMessage.NETWORK).find(NETWORK);
  }

  private String onInterface() {
    return log.count(SetupMessage.SOCKET_INTERFACES).find(INTERFACE).map(" on "::concat).orElse("");
  }

  private boolean hasSockets() {
    return log.has(
        SetupMessage.SOCKET_NETWORK, SetupMessage.OLD_SOCKET_NETWORK, SetupMessage.VIA_SOCKET);
  }

  private List<String> transports() {
    List<String> transports = new ArrayList<>();
    if (log.has(SetupMessage.VIA_P2P)) {
      transports.add("P2P");
    }
    if (log.has(SetupMessage.VIA_SHM, SetupMessage.VIA_OLD_SHM)) {
      transports.add("SHM");
    }
    if (log.has(
        SetupMessage.VIA_SOCKET,
        SetupMessage.VIA_IB,
        SetupMessage.VIA_PLUGIN,
        SetupMessage.VIA_GPU_DIRECT)) {
      transports.add(log.has(SetupMessage.VIA_GPU_DIRECT) ? "NET with GPUDirect" : "NET");
    }
    return transports;
  }

  /**
   * Whether the log shows that data crosses the network. A job on one machine selects a network
   * too, so the selection proves nothing.
   */
  public boolean usesNetwork() {
    return log.has(
            SetupMessage.VIA_SOCKET,
            SetupMessage.VIA_IB,
            SetupMessage.VIA_PLUGIN,
            SetupMessage.VIA_GPU_DIRECT,
            SetupMessage.TREES)
        || nodes()
            .map(n -> n > 1)
            .orElse(hosts > 1 || (log.hasSeveralHosts() && !log.inits.hasDuplicateRanks()));
  }

  /** Returns the capacity of the NICs in use, from the messages of the NET subsystem. */
  public Optional<LinkCapacity> nicCapacity() {
    return log.nics.capacity();
  }

  /**
   * Returns NCCL's own estimate of its rings' bandwidth, from the messages of the GRAPH subsystem.
   */
  public Optional<LinkCapacity> ncclEstimate() {
    return log.count(SetupMessage.RING_GRAPH).messages().stream()
        .findFirst()
        .flatMap(this::ncclEstimate);
  }

  private Optional<LinkCapacity> ncclEstimate(LogMessage message) {
    Matcher graph = RING_GRAPH.matcher(message.text());
    if (!graph.find()) {
      return Optional.empty();
    }
    boolean usesNetwork = usesNetwork();
    int rings = Integer.parseInt(graph.group(1));
    double channelSpeed = Double.parseDouble(graph.group(usesNetwork ? 3 : 2));
    LinkCapacity.Kind intraMachineKind =
        graph.group(4).startsWith("NV") ? LinkCapacity.Kind.NVLINK : LinkCapacity.Kind.PCIE;
    String limit =
        "NCCL's own estimate: %d x %s GB/s over %s"
            .formatted(rings, channelSpeed, usesNetwork ? "the network" : graph.group(4));
    // If its graph search fails, NCCL falls back to a ring of 0.1 GB/s.
    return Optional.of(
            new LinkCapacity(
                usesNetwork ? LinkCapacity.Kind.NETWORK : intraMachineKind,
                rings * channelSpeed,
                limit,
                message.quoted()))
        .filter(links -> links.rate() > 0.1);
  }

  List<Finding> findings() {
    return Stream.of(socketFallback(), gpuDirectOff(), noP2p()).flatMap(Optional::stream).toList();
  }

  private Optional<Finding> socketFallback() {
    if (!hasSockets() || !usesNetwork()) {
      return Optional.empty();
    }
    List<Line> evidence =
        new ArrayList<>(
            log.lines(
                SetupMessage.NO_VERBS,
                SetupMessage.IB_UNOPENED,
                SetupMessage.NO_IB_DEVICE,
                SetupMessage.PLUGIN_FAILED));
    Optional<LogMessage> socketSetting =
        settingIs("NCCL_IB_DISABLE", "1").or(() -> settingIs("NCCL_NET", "Socket"));
    socketSetting
        .or(() -> log.setting("NCCL_IB_HCA"))
        .ifPresent(setting -> evidence.add(setting.quoted()));
    // jccl silently uses sockets if there is no RDMA device.
    boolean isExpected = evidence.isEmpty() && log.isOnHostMemory();
    evidence.addAll(
        log.lines(
            SetupMessage.SOCKET_NETWORK,
            SetupMessage.OLD_SOCKET_NETWORK,
            SetupMessage.VIA_SOCKET,
            SetupMessage.NO_GPU_DIRECT));
    String text =
        "Data goes through TCP sockets%s, and not InfiniBand or RoCE%s."
            .formatted(onInterface(), isExpected ? "" : ", so GPUDirect RDMA is off too");
    return Optional.of(
        Finding.of("socket-fallback", isExpected ? Severity.INFO : Severity.WARNING, text)
            .withEvidence(evidence)
            .withAdvice(
                socketSetting.isPresent() ? "A setting asks for sockets." : whyNoRdma(),
                socketSetting.isPresent()
                    ? "If the machines have RDMA, unset NCCL_IB_DISABLE and NCCL_NET."
                    : "If the machines have RDMA, see that ibv_devinfo shows an active port where"
                        + " the job runs; a container needs /dev/infiniband and rdma-core, and a"
                        + " cloud its network plugin. If not, name the fastest interface in"
                        + " NCCL_SOCKET_IFNAME, and raise NCCL_SOCKET_NTHREADS and"
                        + " NCCL_NSOCKS_PERTHREAD."));
  }

  private String whyNoRdma() {
    if (log.has(SetupMessage.PLUGIN_FAILED)) {
      return "The network plugin failed to start.";
    }
    if (log.has(SetupMessage.NO_VERBS)) {
      return "libibverbs is not installed, so no InfiniBand device can be seen.";
    }
    if (log.has(SetupMessage.IB_UNOPENED)) {
      return "An InfiniBand device is listed, but its file in /dev/infiniband cannot be opened.";
    }
    if (log.has(SetupMessage.NO_IB_DEVICE)) {
      return "No InfiniBand device was found"
          + (log.setting("NCCL_IB_HCA").isPresent() ? " among those of NCCL_IB_HCA." : ".");
    }
    return "The log does not say.";
  }

  private Optional<LogMessage> settingIs(String name, String value) {
    return log.setting(name)
        .filter(set -> set.find(VALUE).filter(value::equalsIgnoreCase).isPresent());
  }

  /**
   * Reports that GPUDirect RDMA is unused. It is a warning only for IB, because a plugin's network
   * may not support GPUDirect at all.
   */
  private Optional<Finding> gpuDirectOff() {
    boolean isIb =
        log.has(SetupMessage.VIA_IB) || network().filter(name -> name.startsWith("IB")).isPresent();
    boolean isOff =
        log.has(
            SetupMessage.VIA_IB,
            SetupMessage.VIA_PLUGIN,
            SetupMessage.NO_GPU_DIRECT,
            SetupMessage.NO_RING_GPU_DIRECT);
    if (!isOff
        || !usesNetwork()
        || hasSockets()
        || log.has(SetupMessage.VIA_GPU_DIRECT)
        || log.isOnHostMemory()) {
      return Optional.empty();
    }
    List<Line> evidence =
        new ArrayList<>(
            log.lines(
                SetupMessage.NO_GPU_DIRECT,
                SetupMessage.VIA_IB,
                SetupMessage.VIA_PLUGIN,
                SetupMessage.NO_RING_GPU_DIRECT));
    log.setting("NCCL_NET_GDR_LEVEL").ifPresent(setting -> evidence.add(setting.quoted()));
    return Optional.of(
        Finding.of(
                "gpudirect-off",
                isIb ? Severity.WARNING : Severity.INFO,
                "No channel uses GPUDirect RDMA, so data passes through host memory on its way to"
                    + " the network.")
            .withEvidence(evidence)
            .withAdvice(
                "The GPU or NIC cannot do it, neither nvidia-peermem nor DMA-BUF is there, or they"
                    + " are farther apart than NCCL_NET_GDR_LEVEL allows.",
                "Run modprobe nvidia-peermem, see in jccl topo that each GPU has a NIC at PIX or"
                    + " PXB, and in a virtual machine give NCCL_TOPO_FILE."));
  }

  private Optional<Finding> noP2p() {
    return Optional.of(
            Finding.info(
                    "p2p-unavailable",
                    "Some GPUs cannot reach each other's memory, so shared memory on the host is"
                        + " used.")
                .withEvidence(
                    log.lines(SetupMessage.NO_P2P, SetupMessage.VIA_SHM, SetupMessage.VIA_OLD_SHM)))
        .filter(_ -> log.has(SetupMessage.NO_P2P));
  }
}
