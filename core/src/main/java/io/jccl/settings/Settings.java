package io.jccl.settings;

import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** Defines all settings, in one table. The parser, {@code jccl env} and the manual all use it. */
public final class Settings extends SettingValues {
  private static final List<Setting<?>> DEFINED = new ArrayList<>();
  private static final Set<String> PRINTED = ConcurrentHashMap.newKeySet();

  public static final Setting<LogLevel> DEBUG =
      define(
          "NCCL_DEBUG",
          "NONE",
          ValueSyntax.LEVEL,
          "The log level: WARN logs failures, INFO also initialization, and TRACE also"
              + " each call.");

  public static final Setting<Set<LogSubsystem>> DEBUG_SUBSYS =
      define(
          "NCCL_DEBUG_SUBSYS",
          "INIT,BOOTSTRAP,ENV",
          ValueSyntax.SUBSYSTEMS,
          "The subsystems that are logged at level INFO.");

  public static final Setting<String> DEBUG_FILE =
      define(
          "NCCL_DEBUG_FILE",
          "",
          ValueSyntax.TEXT,
          "The file that the log goes to instead of standard output; %h is the host name"
              + " and %p the pid.");

  public static final Setting<Path> CONF_FILE =
      define(
          "NCCL_CONF_FILE",
          "",
          ValueSyntax.FILE,
          "The configuration file that is read instead of ~/.nccl.conf.");

  /**
   * The value of {@link #TIMEOUT} that sets no limit. Twice this, in nanoseconds, still fits into a
   * long.
   */
  public static final Duration NO_TIMEOUT = Duration.ofDays(100 * 365);

  public static final Setting<Duration> TIMEOUT =
      define(
          "JCCL_TIMEOUT",
          "600",
          ValueSyntax.SECONDS,
          "How long a call, or init, may wait without making progress. In libnccl.so.2"
              + " the default is none.");

  public static final Setting<Path> FLIGHT_DIR =
      define(
          "JCCL_FLIGHT_DIR",
          "",
          ValueSyntax.FOLDER,
          "Where a failing rank writes the flight record of its last calls; by default"
              + " ~/.local/state/jccl/flight.");

  public static final Setting<Path> CACHE_DIR =
      define(
          "JCCL_CACHE_DIR",
          "",
          ValueSyntax.FOLDER,
          "Where compiled GPU kernels are cached; by default ~/.cache/jccl.");

  public static final Setting<AlgoProtoFilter> ALGO =
      define(
          "NCCL_ALGO",
          "",
          ValueSyntax.ALGORITHMS,
          "The algorithms that may be chosen between machines and between GPUs; by default all.");

  public static final Setting<AlgoProtoFilter> PROTO =
      define(
          "NCCL_PROTO",
          "",
          ValueSyntax.PROTOCOLS,
          "LL and LL128 copy data through a link's buffer; Simple sends long messages"
              + " straight from the user's buffer.");

  public static final Setting<Integer> BUFFSIZE =
      define(
          "NCCL_BUFFSIZE",
          "",
          ValueSyntax.BYTES,
          "The largest segment of a call that a channel carries at a time; by default 512"
              + " KB to 4 MB.");

  public static final Setting<Integer> MIN_NCHANNELS =
      define(
          "NCCL_MIN_NCHANNELS",
          "",
          ValueSyntax.NON_NEGATIVE,
          "The minimum number of channels that a collective is spread over. Each channel"
              + " has its own sockets.");

  public static final Setting<Integer> MAX_NCHANNELS =
      define(
          "NCCL_MAX_NCHANNELS",
          "",
          ValueSyntax.NON_NEGATIVE,
          "The maximum number of channels, up to 64. It takes precedence over the minimum.");

  public static final Setting<Integer> MIN_NRINGS =
      define(
          "NCCL_MIN_NRINGS",
          "",
          ValueSyntax.NON_NEGATIVE,
          "The old name of NCCL_MIN_NCHANNELS. The new name takes precedence.");

  public static final Setting<Integer> MAX_NRINGS =
      define(
          "NCCL_MAX_NRINGS",
          "",
          ValueSyntax.NON_NEGATIVE,
          "The old name of NCCL_MAX_NCHANNELS. The new name takes precedence.");

  public static final Setting<Path> TUNING_FILE =
      define(
          "JCCL_TUNING_FILE",
          "",
          ValueSyntax.FILE,
          "A file of measurements from jccl tune, which are used to choose algorithms.");

  public static final Setting<Compression> COMPRESSION =
      define(
          "JCCL_COMPRESSION",
          "none",
          ValueSyntax.COMPRESSION,
          "With bf16, float32 sums and averages are sent between machines as bfloat16.");

  public static final Setting<Boolean> DETERMINISTIC =
      define(
          "JCCL_DETERMINISTIC",
          "0",
          ValueSyntax.FLAG,
          "With 1, the bits of a result depend only on the inputs and the number of ranks.");

  public static final Setting<Boolean> SHM_DISABLE =
      define(
          "NCCL_SHM_DISABLE",
          "0",
          ValueSyntax.FLAG,
          "With 1, the ranks of one machine use TCP instead of shared memory, even if"
              + " they are threads. Ranks with GPUs do so only if NCCL_P2P_DISABLE is 1 too.");

  public static final Setting<Boolean> P2P_DISABLE =
      define(
          "NCCL_P2P_DISABLE",
          "0",
          ValueSyntax.FLAG,
          "With 1, zero-copy is off: data goes through staging buffers in host memory,"
              + " and peers never read each other's buffers in place.");

  public static final Setting<String> HOSTID =
      define(
          "NCCL_HOSTID",
          "",
          ValueSyntax.TEXT,
          "Ranks with different values are treated as being on different machines.");

  public static final Setting<InterfaceNames> SOCKET_IFNAME =
      define(
          "NCCL_SOCKET_IFNAME",
          "",
          ValueSyntax.INTERFACES,
          "The network interfaces that may be used. If it selects several, the ranks of a machine spread their data over them.");

  public static final Setting<SocketFamily> SOCKET_FAMILY =
      define(
          "NCCL_SOCKET_FAMILY",
          "",
          ValueSyntax.FAMILY,
          "Restricts sockets to IPv4 or to IPv6; by default both are used, IPv4 first.");

  public static final Setting<Integer> SOCKET_NTHREADS =
      define(
          "NCCL_SOCKET_NTHREADS",
          "",
          ValueSyntax.POSITIVE,
          "The threads that send a GPU's long messages over TCP, and as many that receive."
              + " Multiplied by NCCL_NSOCKS_PERTHREAD, the number of sockets to a peer, up to 64.");

  public static final Setting<Integer> NSOCKS_PERTHREAD =
      define(
          "NCCL_NSOCKS_PERTHREAD",
          "",
          ValueSyntax.POSITIVE,
          "Multiplied by NCCL_SOCKET_NTHREADS, the number of sockets to a peer, up to 64.");

  public static final Setting<Integer> SOCKET_RETRY_CNT =
      define(
          "NCCL_SOCKET_RETRY_CNT",
          "34",
          ValueSyntax.NON_NEGATIVE,
          "How many times a failed connection attempt is retried.");

  public static final Setting<Integer> SOCKET_RETRY_SLEEP_MSEC =
      define(
          "NCCL_SOCKET_RETRY_SLEEP_MSEC",
          "100",
          ValueSyntax.NON_NEGATIVE,
          "The milliseconds by which the pause between connection attempts grows with"
              + " each retry.");

  public static final Setting<PathType> P2P_LEVEL =
      define(
          "NCCL_P2P_LEVEL",
          "",
          ValueSyntax.PATH_TYPE,
          "The longest path over which GPUs access each other's memory; by default PXB.");

  public static final Setting<Boolean> LEGACY_CUDA_REGISTER =
      define(
          "NCCL_LEGACY_CUDA_REGISTER",
          "1",
          ValueSyntax.FLAG,
          "With 0, other processes never map memory from cudaMalloc, so calls stage it.");

  public static final Setting<Boolean> GRAPH_MIXING_SUPPORT =
      define(
          "NCCL_GRAPH_MIXING_SUPPORT",
          "1",
          ValueSyntax.FLAG,
          "With 0, CUDA graphs get no event nodes, and you must order their replays with other calls.");

  public static final Setting<Boolean> AS_SEPARATE_GPUS =
      define(
          "JCCL_AS_SEPARATE_GPUS",
          "0",
          ValueSyntax.FLAG,
          "With 1, ranks that share a GPU act as processes on separate GPUs, so that one card can"
              + " test and time that path.");

  public static final Setting<Integer> NTHREADS =
      define(
          "NCCL_NTHREADS",
          "",
          ValueSyntax.POSITIVE,
          "The number of threads per block of a GPU kernel, from 64 to 512. It is ignored unless it"
              + " is a multiple of 32.");

  public static final Setting<Integer> MAX_CTAS =
      define(
          "NCCL_MAX_CTAS",
          "",
          ValueSyntax.POSITIVE,
          "The maximum number of blocks in a rank's GPU kernel. NCCL_MAX_NCHANNELS limits"
              + " it too.");

  public static final Setting<Integer> MIN_CTAS =
      define(
          "NCCL_MIN_CTAS",
          "",
          ValueSyntax.POSITIVE,
          "The minimum number of blocks in a rank's GPU kernel, as far as they fit."
              + " NCCL_MIN_NCHANNELS raises it too.");

  public static final Setting<Boolean> COMM_BLOCKING =
      define(
          "NCCL_COMM_BLOCKING",
          "",
          ValueSyntax.FLAG,
          "In libnccl.so.2, 0 makes communicators non-blocking and 1 makes them blocking,"
              + " whatever their config says.");

  public static final Setting<Path> TOPO_FILE =
      define(
          "NCCL_TOPO_FILE",
          "",
          ValueSyntax.FILE,
          "Topology XML in NCCL's format, which is merged with the detected topology.");

  public static final Setting<Path> TOPO_DUMP_FILE =
      define(
          "NCCL_TOPO_DUMP_FILE", "", ValueSyntax.FILE, "Where rank 0 writes the topology as XML.");

  public static final Setting<Path> GRAPH_FILE =
      define(
          "NCCL_GRAPH_FILE",
          "",
          ValueSyntax.FILE,
          "Rings and trees in NCCL's XML format, which are used instead of searching the"
              + " topology.");

  public static final Setting<Path> GRAPH_DUMP_FILE =
      define(
          "NCCL_GRAPH_DUMP_FILE",
          "",
          ValueSyntax.FILE,
          "Where rank 0 writes the rings and trees as XML.");

  public static final Setting<Boolean> IGNORE_CPU_AFFINITY =
      define(
          "NCCL_IGNORE_CPU_AFFINITY",
          "0",
          ValueSyntax.FLAG,
          "With 1, the cores nearest to a GPU are used even if the process was bound to"
              + " other cores.");

  public static final Setting<NetType> NET =
      define(
          "NCCL_NET",
          "",
          ValueSyntax.NET_TYPE,
          "IB requires RDMA between machines, Socket requires TCP, and another name requires that"
              + " plug-in to start.");

  public static final Setting<String> NET_PLUGIN =
      define(
          "NCCL_NET_PLUGIN",
          "",
          ValueSyntax.TEXT,
          "The network plug-ins to try instead of libnccl-net.so, with commas between them: paths,"
              + " libraries, or suffixes such as ofi. The value none loads no plug-in.");

  public static final Setting<PathType> NET_GDR_LEVEL =
      define(
          "NCCL_NET_GDR_LEVEL",
          "PXB",
          ValueSyntax.PATH_TYPE,
          "The longest path over which an RDMA adapter accesses a GPU's memory (GPUDirect"
              + " RDMA).");

  public static final Setting<Integer> CROSS_NIC =
      define(
          "NCCL_CROSS_NIC",
          "2",
          ValueSyntax.UP_TO_TWO,
          "With 0 or 2, both ends of an RDMA link use the same rail. With 1, each end uses its"
              + " nearest port.");

  public static final Setting<Boolean> PXN_DISABLE =
      define(
          "NCCL_PXN_DISABLE",
          "0",
          ValueSyntax.FLAG,
          "With 1, a GPU's sends to another rail pass through host memory, and not across NVLink.");

  public static final Setting<Boolean> IB_DISABLE =
      define(
          "NCCL_IB_DISABLE",
          "0",
          ValueSyntax.FLAG,
          "With 1, machines use TCP even if they have RDMA.");

  public static final Setting<AdapterNames> IB_HCA =
      define("NCCL_IB_HCA", "", ValueSyntax.ADAPTERS, "The RDMA ports that may be used.");

  public static final Setting<Integer> IB_GID_INDEX =
      define(
          "NCCL_IB_GID_INDEX",
          "-1",
          ValueSyntax.INDEX,
          "The entry of a port's GID table to use; -1 selects one automatically,"
              + " preferring RoCE v2.");

  public static final Setting<SocketFamily> IB_ADDR_FAMILY =
      define(
          "NCCL_IB_ADDR_FAMILY",
          "AF_INET",
          ValueSyntax.FAMILY,
          "The address family that a RoCE port prefers, unless NCCL_IB_GID_INDEX is set.");

  public static final Setting<AddressRange> IB_ADDR_RANGE =
      define(
          "NCCL_IB_ADDR_RANGE",
          "",
          ValueSyntax.ADDRESS_RANGE,
          "The addresses that a RoCE port may use, unless NCCL_IB_GID_INDEX is set.");

  public static final Setting<Integer> IB_PKEY =
      define(
          "NCCL_IB_PKEY",
          "0",
          ValueSyntax.NON_NEGATIVE,
          "The index of the partition key in a port's table.");

  public static final Setting<Integer> IB_PCI_RELAXED_ORDERING =
      define(
          "NCCL_IB_PCI_RELAXED_ORDERING",
          "2",
          ValueSyntax.UP_TO_TWO,
          "With 1 or 2, an adapter that can reorder its writes on PCIe does so. With 0, it does not.");

  public static final Setting<Integer> IB_TIMEOUT =
      define(
          "NCCL_IB_TIMEOUT",
          "20",
          ValueSyntax.NON_NEGATIVE,
          "An adapter retransmits after 4.096 microseconds times 2 to this power. With 0,"
              + " or 32 and above, it waits forever.");

  public static final Setting<Integer> IB_RETRY_CNT =
      define(
          "NCCL_IB_RETRY_CNT",
          "7",
          ValueSyntax.THREE_BITS,
          "How many times an adapter retransmits before it gives up.");

  public static final Setting<Integer> IB_QPS_PER_CONNECTION =
      define(
          "NCCL_IB_QPS_PER_CONNECTION",
          "1",
          ValueSyntax.POSITIVE,
          "The number of queue pairs per RDMA link.");

  public static final Setting<Integer> IB_SL =
      define("NCCL_IB_SL", "0", ValueSyntax.FOUR_BITS, "The InfiniBand service level.");

  public static final Setting<Integer> IB_TC =
      define("NCCL_IB_TC", "0", ValueSyntax.EIGHT_BITS, "The traffic class of RDMA packets.");

  public static final Setting<Path> TRACE_DIR =
      define(
          "JCCL_TRACE_DIR",
          "",
          ValueSyntax.FOLDER,
          "Where each rank writes the times of its calls, for jccl trace.");

  public static final Setting<Boolean> NVTX =
      define(
          "JCCL_NVTX",
          "0",
          ValueSyntax.FLAG,
          "With 1, each call is an NVTX range, which Nsight Systems shows.");

  public static final Setting<InetSocketAddress> COMM_ID =
      define(
          "NCCL_COMM_ID",
          "",
          ValueSyntax.ADDRESS,
          "The address at which rank 0 listens for the bootstrap, instead of the one that"
              + " the launcher gives.");

  public static final Setting<Integer> PORT =
      define(
          "JCCL_PORT",
          "",
          ValueSyntax.PORT,
          "The port of the bootstrap server; by default one derived from the job.");

  public static final Setting<PortRange> PORT_RANGE =
      define(
          "JCCL_PORT_RANGE",
          "",
          ValueSyntax.PORT_RANGE,
          "The ports that all other listeners may use; by default any.");

  public static final Setting<String> SECRET =
      define(
          "JCCL_SECRET",
          "",
          ValueSyntax.TEXT,
          "The secret with which ranks authenticate to join the job. Set by jccl run.");

  public static final Setting<String> JOB =
      define(
          "JCCL_JOB",
          "",
          ValueSyntax.TEXT,
          "A name that distinguishes this job and attempt from others. Set by jccl run.");

  public static final Setting<Integer> RANK =
      define("JCCL_RANK", "", ValueSyntax.NON_NEGATIVE, "This process's rank. Set by jccl run.");

  public static final Setting<Integer> SIZE =
      define("JCCL_SIZE", "", ValueSyntax.POSITIVE, "The number of ranks. Set by jccl run.");

  public static final Setting<Integer> REPLACEMENT =
      define(
          "JCCL_REPLACEMENT",
          "",
          ValueSyntax.POSITIVE,
          "This process's number among the job's replacement ranks. Set by jccl run --restart.");

  public static final List<Setting<?>> ALL = List.copyOf(DEFINED);

  private Settings(Map<String, String> environment, Map<String, String> overrides) {
    super(environment, overrides);
  }

  /**
   * Returns this process's settings, with some values overridden. Prints the {@link #warnings} that
   * this process has not printed yet. Throws if a value is not understood and has no {@link
   * FallbackValue}.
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

  /**
   * Like {@link #of}, but prints nothing, and only throws for a bad value when that value is read.
   */
  public static Settings unchecked(Map<String, String> environment, Map<String, String> overrides) {
    return new Settings(environment, overrides);
  }

  private static <T> Setting<T> define(
      String name, String defaultText, ValueSyntax syntax, String description) {
    Setting<T> setting = new Setting<>(name, defaultText, syntax, description);
    DEFINED.add(setting);
    return setting;
  }
}
