package io.jccl.cli.logs;

import io.jccl.cli.explain.Finding;
import io.jccl.cli.explain.Finding.Severity;
import io.jccl.cli.explain.Line;
import io.jccl.cli.explain.Links;
import io.jccl.cli.explain.Run.Setup;
import io.jccl.cli.text.Printable;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * How a log shows the ranks to be connected.
 *
 * @param hosts how many a benchmark's list of devices names; 0 if there is none
 */
public record Connections(Log log, long hosts) {
  private static final Pattern NODES = Pattern.compile("nNodes (\\d{1,6}) ");
  private static final Pattern HEADS = Pattern.compile(": (\\d+(?: \\d+){0,18})$");
  private static final Pattern CHANNELS = Pattern.compile("^(\\d{1,4}) coll channels");
  private static final Pattern RINGS = Pattern.compile("^Channel 00/(\\d{1,4}) : [\\d ]+$");
  private static final Pattern CALL_RANKS = Pattern.compile("\\[nranks=(\\d{1,6})\\]");
  private static final Pattern NETWORK = Pattern.compile("^Using network (.{1,40})");
  private static final Pattern INTERFACE = Pattern.compile("\\[0\\]([^: ]{1,40}):");
  private static final Pattern VALUE = Pattern.compile(" to (\\w+)");
  private static final Pattern PLAN =
      Pattern.compile(
          "nChannels (\\d{1,3}), (?:bw|speed) (\\d{1,4}(?:\\.\\d+)?)/(\\d{1,4}(?:\\.\\d+)?), type (\\w{3})/");

  public Optional<Integer> ranks() {
    return log.inits.size().or(() -> number(Clue.CALL, CALL_RANKS));
  }

  /** Empty if the log has only failures. */
  public Optional<Setup> setup() {
    Setup setup =
        new Setup(
            log.tally(Clue.VERSION)
                .find(Clue.LIBRARY)
                .map(v -> v.replace(" version", ""))
                .orElse(null),
            nodes().orElse(null),
            number(Clue.CHANNELS, CHANNELS).or(() -> number(Clue.RING, RINGS)).orElse(null),
            network().map(Printable::of).orElse(null),
            transports(),
            log.inits.ready());
    return Optional.of(setup)
        .filter(any -> !any.equals(new Setup(null, null, null, null, List.of(), 0)));
  }

  private Optional<Integer> number(Clue clue, Pattern pattern) {
    return log.tally(clue).find(pattern).map(Integer::valueOf);
  }

  private Optional<Integer> nodes() {
    return number(Clue.NODES, NODES)
        .or(() -> number(Clue.ONE_NODE, NODES))
        .or(() -> log.tally(Clue.NVLS_HEADS).find(HEADS).map(heads -> heads.split(" ", -1).length));
  }

  private Optional<String> network() {
    return hasSockets()
        ? Optional.of("Socket" + onInterface())
        : log.tally(Clue.NETWORK).find(NETWORK);
  }

  private String onInterface() {
    return log.tally(Clue.SOCKET_INTERFACES).find(INTERFACE).map(" on "::concat).orElse("");
  }

  private boolean hasSockets() {
    return log.has(Clue.SOCKET_NETWORK, Clue.OLD_SOCKET_NETWORK, Clue.VIA_SOCKET);
  }

  private List<String> transports() {
    List<String> transports = new ArrayList<>();
    if (log.has(Clue.VIA_P2P)) {
      transports.add("P2P");
    }
    if (log.has(Clue.VIA_SHM, Clue.VIA_OLD_SHM)) {
      transports.add("SHM");
    }
    if (log.has(Clue.VIA_SOCKET, Clue.VIA_IB, Clue.VIA_PLUGIN, Clue.VIA_GPU_DIRECT)) {
      transports.add(log.has(Clue.VIA_GPU_DIRECT) ? "NET with GPUDirect" : "NET");
    }
    return transports;
  }

  /** Whether data is seen to need the network. A job on one machine chooses one all the same. */
  public boolean usesNetwork() {
    return log.has(Clue.VIA_SOCKET, Clue.VIA_IB, Clue.VIA_PLUGIN, Clue.VIA_GPU_DIRECT, Clue.TREES)
        || nodes()
            .map(n -> n > 1)
            .orElse(hosts > 1 || (log.hasSeveralHosts() && !log.inits.hasTwins()));
  }

  /** The NICs' rates, from the topic NET. */
  public Optional<Links> nics() {
    return log.nics.links();
  }

  /** The rate that NCCL itself expects of its rings, from the topic GRAPH. */
  public Optional<Links> plan() {
    return log.tally(Clue.PLAN).messages().stream().findFirst().flatMap(this::plan);
  }

  private Optional<Links> plan(Message message) {
    Matcher plan = PLAN.matcher(message.text());
    if (!plan.find()) {
      return Optional.empty();
    }
    boolean isAcross = usesNetwork();
    int rings = Integer.parseInt(plan.group(1));
    double each = Double.parseDouble(plan.group(isAcross ? 3 : 2));
    Links.Kind inside = plan.group(4).startsWith("NV") ? Links.Kind.NVLINK : Links.Kind.PCIE;
    String limit =
        "NCCL's own estimate: %d x %s GB/s over %s"
            .formatted(rings, each, isAcross ? "the network" : plan.group(4));
    // Where its search fails, NCCL falls back to a ring of 0.1 GB/s.
    return Optional.of(
            new Links(
                isAcross ? Links.Kind.NETWORK : inside, rings * each, limit, message.quoted()))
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
            log.lines(Clue.NO_VERBS, Clue.IB_UNOPENED, Clue.NO_IB_DEVICE, Clue.PLUGIN_FAILED));
    Optional<Message> order =
        settingIs("NCCL_IB_DISABLE", "1").or(() -> settingIs("NCCL_NET", "Socket"));
    order.or(() -> log.setting("NCCL_IB_HCA")).ifPresent(setting -> evidence.add(setting.quoted()));
    // jccl takes sockets without a word where it has no RDMA device.
    boolean isPlain = evidence.isEmpty() && log.isOnHostMemory();
    evidence.addAll(
        log.lines(
            Clue.SOCKET_NETWORK, Clue.OLD_SOCKET_NETWORK, Clue.VIA_SOCKET, Clue.NO_GPU_DIRECT));
    String text =
        "Data goes through TCP sockets%s, and not InfiniBand or RoCE%s."
            .formatted(onInterface(), isPlain ? "" : ", so GPUDirect RDMA is off too");
    return Optional.of(
        Finding.of("socket-fallback", isPlain ? Severity.INFO : Severity.WARNING, text)
            .citing(evidence)
            .explained(
                order.isPresent() ? "A setting asks for sockets." : whyNoRdma(),
                order.isPresent()
                    ? "If the machines have RDMA, unset NCCL_IB_DISABLE and NCCL_NET."
                    : "If the machines have RDMA, see that ibv_devinfo shows an active port where the job runs; a container needs /dev/infiniband and rdma-core, and a cloud its network plugin. If not, name the fastest interface in NCCL_SOCKET_IFNAME, and raise NCCL_SOCKET_NTHREADS and NCCL_NSOCKS_PERTHREAD."));
  }

  private String whyNoRdma() {
    if (log.has(Clue.PLUGIN_FAILED)) {
      return "The network plugin failed to start.";
    }
    if (log.has(Clue.NO_VERBS)) {
      return "libibverbs is not installed, so no InfiniBand device can be seen.";
    }
    if (log.has(Clue.IB_UNOPENED)) {
      return "An InfiniBand device is listed, but its file in /dev/infiniband cannot be opened.";
    }
    if (log.has(Clue.NO_IB_DEVICE)) {
      return "No InfiniBand device was found"
          + (log.setting("NCCL_IB_HCA").isPresent() ? " among those of NCCL_IB_HCA." : ".");
    }
    return "The log does not say.";
  }

  private Optional<Message> settingIs(String name, String value) {
    return log.setting(name)
        .filter(set -> set.find(VALUE).filter(value::equalsIgnoreCase).isPresent());
  }

  /** A plugin's network may have no GPUDirect to begin with. */
  private Optional<Finding> gpuDirectOff() {
    boolean isIb =
        log.has(Clue.VIA_IB) || network().filter(name -> name.startsWith("IB")).isPresent();
    boolean isOff =
        log.has(Clue.VIA_IB, Clue.VIA_PLUGIN, Clue.NO_GPU_DIRECT, Clue.NO_RING_GPU_DIRECT);
    if (!isOff
        || !usesNetwork()
        || hasSockets()
        || log.has(Clue.VIA_GPU_DIRECT)
        || log.isOnHostMemory()) {
      return Optional.empty();
    }
    List<Line> evidence =
        new ArrayList<>(
            log.lines(Clue.NO_GPU_DIRECT, Clue.VIA_IB, Clue.VIA_PLUGIN, Clue.NO_RING_GPU_DIRECT));
    log.setting("NCCL_NET_GDR_LEVEL").ifPresent(setting -> evidence.add(setting.quoted()));
    return Optional.of(
        Finding.of(
                "gpudirect-off",
                isIb ? Severity.WARNING : Severity.INFO,
                "No channel uses GPUDirect RDMA, so data passes through host memory on its way to the network.")
            .citing(evidence)
            .explained(
                "The GPU or NIC cannot do it, neither nvidia-peermem nor DMA-BUF is there, or they are farther apart than NCCL_NET_GDR_LEVEL allows.",
                "Run modprobe nvidia-peermem, see in jccl topo that each GPU has a NIC at PIX or PXB, and in a virtual machine give NCCL_TOPO_FILE."));
  }

  private Optional<Finding> noP2p() {
    return Optional.of(
            Finding.info(
                    "p2p-unavailable",
                    "Some GPUs cannot reach each other's memory, so shared memory on the host is used.")
                .citing(log.lines(Clue.NO_P2P, Clue.VIA_SHM, Clue.VIA_OLD_SHM)))
        .filter(_ -> log.has(Clue.NO_P2P));
  }
}
