package io.jccl.settings;

import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** The table of all settings. It feeds the parser, {@code jccl env} and the manual. */
public final class Settings extends SettingValues {
  private static final List<Setting<?>> ROWS = new ArrayList<>();
  private static final Set<String> PRINTED = ConcurrentHashMap.newKeySet();

  public static final Setting<LogLevel> DEBUG =
      row(
          "NCCL_DEBUG",
          "NONE",
          ValueSyntax.LEVEL,
          "How much is logged: WARN adds failures, INFO set-up, TRACE each call.");

  public static final Setting<Set<LogSubsystem>> DEBUG_SUBSYS =
      row(
          "NCCL_DEBUG_SUBSYS",
          "INIT,BOOTSTRAP,ENV",
          ValueSyntax.SUBSYSTEMS,
          "The topics that INFO logs.");

  public static final Setting<String> DEBUG_FILE =
      row(
          "NCCL_DEBUG_FILE",
          "",
          ValueSyntax.TEXT,
          "The file that takes the log from standard output; %h is the host, %p the pid.");

  public static final Setting<Path> CONF_FILE =
      row(
          "NCCL_CONF_FILE",
          "",
          ValueSyntax.FILE,
          "The file of settings that is read in place of ~/.nccl.conf.");

  /** The value of {@link #TIMEOUT} that sets no limit. Twice this still fits into a long of ns. */
  public static final Duration NO_TIMEOUT = Duration.ofDays(100 * 365);

  public static final Setting<Duration> TIMEOUT =
      row(
          "JCCL_TIMEOUT",
          "600",
          ValueSyntax.SECONDS,
          "How long a call, or init, may wait while nothing moves. In libnccl.so.2 the default is"
              + " none.");

  public static final Setting<Path> FLIGHT_DIR =
      row(
          "JCCL_FLIGHT_DIR",
          "",
          ValueSyntax.FOLDER,
          "Where failing ranks write their last calls; by default ~/.local/state/jccl/flight.");

  public static final Setting<Path> CACHE_DIR =
      row(
          "JCCL_CACHE_DIR",
          "",
          ValueSyntax.FOLDER,
          "Where compiled GPU kernels are kept; by default ~/.cache/jccl.");

  public static final Setting<AlgoProtoFilter> ALGO =
      row(
          "NCCL_ALGO",
          "",
          ValueSyntax.ALGORITHMS,
          "The algorithms that may be chosen between machines and between GPUs; by default all.");

  public static final Setting<AlgoProtoFilter> PROTO =
      row(
          "NCCL_PROTO",
          "",
          ValueSyntax.PROTOCOLS,
          "LL and LL128 copy through a link's buffer; Simple sends long messages in place.");

  public static final Setting<Integer> BUFFSIZE =
      row(
          "NCCL_BUFFSIZE",
          "",
          ValueSyntax.BYTES,
          "The longest segment that a channel carries in one piece; by default 512 KB to 4 MB.");

  public static final Setting<Integer> MIN_NCHANNELS =
      row(
          "NCCL_MIN_NCHANNELS",
          "",
          ValueSyntax.FROM_ZERO,
          "The fewest channels that a collective is spread over. Each has its own sockets.");

  public static final Setting<Integer> MAX_NCHANNELS =
      row(
          "NCCL_MAX_NCHANNELS",
          "",
          ValueSyntax.FROM_ZERO,
          "The most channels, up to 64. It beats the fewest.");

  public static final Setting<Integer> MIN_NRINGS =
      row(
          "NCCL_MIN_NRINGS",
          "",
          ValueSyntax.FROM_ZERO,
          "The old name of NCCL_MIN_NCHANNELS, which beats it.");

  public static final Setting<Integer> MAX_NRINGS =
      row(
          "NCCL_MAX_NRINGS",
          "",
          ValueSyntax.FROM_ZERO,
          "The old name of NCCL_MAX_NCHANNELS, which beats it.");

  public static final Setting<Path> TUNING_FILE =
      row(
          "JCCL_TUNING_FILE",
          "",
          ValueSyntax.FILE,
          "Measurements from jccl tune, by which algorithms are chosen.");

  public static final Setting<Compression> COMPRESSION =
      row(
          "JCCL_COMPRESSION",
          "none",
          ValueSyntax.COMPRESSION,
          "With bf16, float32 travels between machines as bfloat16.");

  public static final Setting<Boolean> DETERMINISTIC =
      row(
          "JCCL_DETERMINISTIC",
          "0",
          ValueSyntax.SWITCH,
          "With 1, a result's bits depend on the inputs and the rank count alone.");

  public static final Setting<Boolean> SHM_DISABLE =
      row(
          "NCCL_SHM_DISABLE",
          "0",
          ValueSyntax.SWITCH,
          "With 1, the ranks of one machine talk by TCP, threads too; GPUs only with"
              + " NCCL_P2P_DISABLE.");

  public static final Setting<Boolean> P2P_DISABLE =
      row(
          "NCCL_P2P_DISABLE",
          "0",
          ValueSyntax.SWITCH,
          "With 1, peers' buffers are staged in host memory, and never read where they lie.");

  public static final Setting<String> HOSTID =
      row(
          "NCCL_HOSTID",
          "",
          ValueSyntax.TEXT,
          "Ranks whose values differ count as being on different machines.");

  public static final Setting<InterfaceNames> SOCKET_IFNAME =
      row(
          "NCCL_SOCKET_IFNAME",
          "",
          ValueSyntax.INTERFACES,
          "The network interfaces that may be used.");

  public static final Setting<SocketFamily> SOCKET_FAMILY =
      row(
          "NCCL_SOCKET_FAMILY",
          "",
          ValueSyntax.FAMILY,
          "Use only IPv4, or only IPv6; by default both, IPv4 first.");

  public static final Setting<Integer> SOCKET_NTHREADS =
      row(
          "NCCL_SOCKET_NTHREADS",
          "",
          ValueSyntax.FROM_ONE,
          "Times NCCL_NSOCKS_PERTHREAD, the fewest sockets to a peer for collectives, up to 64.");

  public static final Setting<Integer> NSOCKS_PERTHREAD =
      row(
          "NCCL_NSOCKS_PERTHREAD",
          "",
          ValueSyntax.FROM_ONE,
          "Times NCCL_SOCKET_NTHREADS, the fewest sockets to a peer for collectives, up to 64.");

  public static final Setting<Integer> SOCKET_RETRY_CNT =
      row(
          "NCCL_SOCKET_RETRY_CNT",
          "34",
          ValueSyntax.FROM_ZERO,
          "How often a connection that fails is tried again.");

  public static final Setting<Integer> SOCKET_RETRY_SLEEP_MSEC =
      row(
          "NCCL_SOCKET_RETRY_SLEEP_MSEC",
          "100",
          ValueSyntax.FROM_ZERO,
          "The milliseconds by which the pause grows from one try to the next.");

  public static final Setting<PathType> P2P_LEVEL =
      row(
          "NCCL_P2P_LEVEL",
          "",
          ValueSyntax.DISTANCE,
          "The farthest path over which GPUs use each other's memory; by default any that CUDA"
              + " allows.");

  public static final Setting<Integer> NTHREADS =
      row(
          "NCCL_NTHREADS",
          "",
          ValueSyntax.FROM_ONE,
          "The threads of a block in a GPU kernel: rounded to a multiple of 32, from 64 to 512.");

  public static final Setting<Integer> MAX_CTAS =
      row(
          "NCCL_MAX_CTAS",
          "",
          ValueSyntax.FROM_ONE,
          "The most blocks of a rank's GPU kernel, as is NCCL_MAX_NCHANNELS.");

  public static final Setting<Integer> MIN_CTAS =
      row(
          "NCCL_MIN_CTAS",
          "",
          ValueSyntax.FROM_ONE,
          "The fewest blocks of a rank's GPU kernel, as is NCCL_MIN_NCHANNELS, as far as they"
              + " fit.");

  public static final Setting<Boolean> COMM_BLOCKING =
      row(
          "NCCL_COMM_BLOCKING",
          "",
          ValueSyntax.SWITCH,
          "In libnccl.so.2, 0 makes communicators non-blocking and 1 blocking, whatever their"
              + " config.");

  public static final Setting<Path> TOPO_FILE =
      row(
          "NCCL_TOPO_FILE",
          "",
          ValueSyntax.FILE,
          "Topology XML in NCCL's format, which is merged with what is detected.");

  public static final Setting<Path> TOPO_DUMP_FILE =
      row("NCCL_TOPO_DUMP_FILE", "", ValueSyntax.FILE, "Where rank 0 writes the topology as XML.");

  public static final Setting<Path> GRAPH_FILE =
      row(
          "NCCL_GRAPH_FILE",
          "",
          ValueSyntax.FILE,
          "Rings and trees in NCCL's XML format, which are used in place of a search.");

  public static final Setting<Path> GRAPH_DUMP_FILE =
      row(
          "NCCL_GRAPH_DUMP_FILE",
          "",
          ValueSyntax.FILE,
          "Where rank 0 writes the rings and trees as XML.");

  public static final Setting<Boolean> IGNORE_CPU_AFFINITY =
      row(
          "NCCL_IGNORE_CPU_AFFINITY",
          "0",
          ValueSyntax.SWITCH,
          "With 1, a GPU's nearest cores are used even if the process was bound to others.");

  public static final Setting<NetType> NET =
      row(
          "NCCL_NET",
          "",
          ValueSyntax.FABRIC,
          "IB makes RDMA between machines mandatory, and Socket rules it out.");

  public static final Setting<PathType> NET_GDR_LEVEL =
      row(
          "NCCL_NET_GDR_LEVEL",
          "PXB",
          ValueSyntax.DISTANCE,
          "The farthest path over which an RDMA adapter uses a GPU's memory.");

  public static final Setting<Boolean> IB_DISABLE =
      row(
          "NCCL_IB_DISABLE",
          "0",
          ValueSyntax.SWITCH,
          "With 1, machines talk by TCP even if they have RDMA.");

  public static final Setting<AdapterNames> IB_HCA =
      row("NCCL_IB_HCA", "", ValueSyntax.ADAPTERS, "The RDMA ports that may be used.");

  public static final Setting<Integer> IB_GID_INDEX =
      row(
          "NCCL_IB_GID_INDEX",
          "-1",
          ValueSyntax.INDEX,
          "The entry of a port's GID table to use; -1 finds one, RoCE v2 first.");

  public static final Setting<Integer> IB_TIMEOUT =
      row(
          "NCCL_IB_TIMEOUT",
          "20",
          ValueSyntax.FROM_ZERO,
          "An adapter resends after 4.096 microseconds times 2 to this power; never for 0 or from"
              + " 32.");

  public static final Setting<Integer> IB_RETRY_CNT =
      row(
          "NCCL_IB_RETRY_CNT",
          "7",
          ValueSyntax.THREE_BITS,
          "How often an adapter resends before it gives up.");

  public static final Setting<Integer> IB_QPS_PER_CONNECTION =
      row(
          "NCCL_IB_QPS_PER_CONNECTION",
          "1",
          ValueSyntax.FROM_ONE,
          "The queue pairs of each RDMA link.");

  public static final Setting<Integer> IB_SL =
      row("NCCL_IB_SL", "0", ValueSyntax.FOUR_BITS, "The InfiniBand service level.");

  public static final Setting<Integer> IB_TC =
      row("NCCL_IB_TC", "0", ValueSyntax.EIGHT_BITS, "The traffic class of RDMA packets.");

  public static final Setting<Path> TRACE_DIR =
      row(
          "JCCL_TRACE_DIR",
          "",
          ValueSyntax.FOLDER,
          "Where each rank writes the times of its calls, for jccl trace.");

  public static final Setting<Boolean> NVTX =
      row(
          "JCCL_NVTX",
          "0",
          ValueSyntax.SWITCH,
          "With 1, each call is an NVTX range, which Nsight Systems shows.");

  public static final Setting<InetSocketAddress> COMM_ID =
      row(
          "NCCL_COMM_ID",
          "",
          ValueSyntax.ADDRESS,
          "Where rank 0 listens for the others, in place of what the launcher says.");

  public static final Setting<Integer> PORT =
      row(
          "JCCL_PORT",
          "",
          ValueSyntax.PORT,
          "The port at which the ranks meet; by default one derived from the job.");

  public static final Setting<PortRange> PORT_RANGE =
      row(
          "JCCL_PORT_RANGE",
          "",
          ValueSyntax.PORT_RANGE,
          "The ports of all other listeners; by default any.");

  public static final Setting<String> SECRET =
      row("JCCL_SECRET", "", ValueSyntax.TEXT, "What a rank must know to join. Set by jccl run.");

  public static final Setting<String> JOB =
      row(
          "JCCL_JOB",
          "",
          ValueSyntax.TEXT,
          "A name that tells this job and attempt from others. Set by jccl run.");

  public static final Setting<Integer> RANK =
      row("JCCL_RANK", "", ValueSyntax.FROM_ZERO, "This process's rank. Set by jccl run.");

  public static final Setting<Integer> SIZE =
      row("JCCL_SIZE", "", ValueSyntax.FROM_ONE, "The number of ranks. Set by jccl run.");

  public static final Setting<Integer> REPLACEMENT =
      row(
          "JCCL_REPLACEMENT",
          "",
          ValueSyntax.FROM_ONE,
          "Which of the job's replacements this process is. Set by jccl run --restart.");

  public static final List<Setting<?>> ALL = List.copyOf(ROWS);

  private Settings(Map<String, String> environment, Map<String, String> overrides) {
    super(environment, overrides);
  }

  /**
   * This process's settings, with some values overridden. Throws if a value is not understood and
   * has no {@link FallbackValue}, and prints the {@link #warnings} that this process has not seen.
   */
  public static Settings of(Map<String, String> overrides) {
    Settings settings = unchecked(System.getenv(), overrides);
    for (String warning : settings.warnings()) {
      if (PRINTED.add(warning)) {
        System.err.println("jccl: warning: " + warning);
      }
    }
    for (Setting<?> setting : ALL) {
      if (!settings.isReplaced(setting)) {
        settings.check(setting);
      }
    }
    return settings;
  }

  /** Like {@link #of}, but nothing is printed, and a bad value only throws when it is asked for. */
  public static Settings unchecked(Map<String, String> environment, Map<String, String> overrides) {
    return new Settings(environment, overrides);
  }

  private static <T> Setting<T> row(
      String name, String fallback, ValueSyntax syntax, String meaning) {
    Setting<T> setting = new Setting<>(name, fallback, syntax, meaning);
    ROWS.add(setting);
    return setting;
  }
}
