package io.jccl.cli.logs;

import io.jccl.cli.logs.LogMessage.Level;
import java.util.List;
import java.util.Locale;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The failures that are recognized by their text, in a WARN message or in a program's own output.
 * The first match wins. Each wording is a literal phrase, optionally followed by "…" and a regular
 * expression that the text must also match.
 */
enum KnownFailure {
  SHM_EXHAUSTED(
      "Shared memory ran out",
      "/dev/shm is too small for the job's segments. Docker gives a container 64 MB.",
      "Start the container with --shm-size=1g or --ipc=host; in Kubernetes, mount an emptyDir with"
          + " medium: Memory at /dev/shm. NCCL_SHM_DISABLE=1 avoids it, but is slow.",
      "posix_fallocate failed",
      "Error while creating shared memory segment…^(?!.*error: (?!No space))",
      "failed to extend /dev/shm",
      "Unable to allocate shared memory"),
  SHM_UNREACHABLE(
      "A rank could not attach to another's shared memory",
      "Ranks with the same host name do not share /dev/shm, or systemd removed the segments when a"
          + " session ended.",
      "Give the containers one IPC namespace or different NCCL_HOSTIDs, and set RemoveIPC=no in"
          + " logind.conf.",
      "Error while attaching to shared memory"),
  NO_INTERFACE(
      "No network interface could be used",
      "NCCL_SOCKET_IFNAME names no interface that is up and has an address on this machine.",
      "Run ip -br addr on each machine, or in its container, and set NCCL_SOCKET_IFNAME to one that"
          + " all can reach.",
      "interface found…(?i)no (socket |IP |usable listening )?interface found",
      "no network interface is usable",
      "is neither AF_INET"),
  NO_NETWORK(
      "The network that was asked for is not there",
      "NCCL_NET names a network that has no working device here, or whose plugin was not loaded.",
      "See that ibv_devinfo shows an active port where the job runs, and that the plugin is in"
          + " LD_LIBRARY_PATH; or unset NCCL_NET.",
      "Error: network …network .{1,40} not found",
      "Failed to initialize any NET plugin",
      "NCCL_NET=IB demands RDMA"),
  DRIVER_MISMATCH(
      "The GPU driver does not fit the CUDA libraries",
      "The driver is older than the CUDA version of the build, was upgraded without a reboot, or is"
          + " only the toolkit's stub.",
      "Compare the CUDA version in nvidia-smi with the build's. Upgrade the driver and reboot, or"
          + " use a build for an older CUDA; start containers with --gpus.",
      "driver version is insufficient",
      "Driver version found is",
      "Driver/library version mismatch",
      "unsupported display driver",
      "driver is a stub library",
      "driver on your system is too old",
      "forward compatibility was attempted",
      "compiled with an unsupported toolchain"),
  VERSION_MISMATCH(
      "The ranks run different versions of NCCL",
      "The machines have different images or library paths.",
      "Compare what NCCL_DEBUG=VERSION prints on each machine.",
      "Mismatched NCCL version",
      "NCCL version mismatch"),
  IB_TIMEOUT(
      "An InfiniBand or RoCE transfer timed out",
      "The peer never acknowledged it (status 12). At the start, the two ports cannot reach each"
          + " other; later, the peer died, a link flapped or the fabric dropped packets.",
      "See first whether the peer's log has an earlier error. Test the two ports with ib_write_bw,"
          + " check NCCL_IB_HCA and, on RoCE, NCCL_IB_GID_INDEX; on a large fabric raise"
          + " NCCL_IB_TIMEOUT to 22.",
      "Got completion …(error |status=)12\\b|(?<!RNR_)RETRY_EXC_ERR"),
  IB_ERROR(
      "An InfiniBand or RoCE port reported an error",
      "A port went down, or the NIC was denied memory, as under ACS or an IOMMU. Status 5 only"
          + " follows an earlier error.",
      "Look at ibstat and dmesg on both machines, and repeat with NCCL_NET_GDR_LEVEL=LOC to rule"
          + " out GPUDirect.",
      "Got completion …from peer|with error",
      "async fatal event",
      "async error event",
      ": port error…NET/IB"),
  MEMORY_LOCK(
      "Memory could not be registered with the NIC",
      "The limit on locked memory is too low or, for GPU memory, nvidia-peermem is not loaded.",
      "Set ulimit -l unlimited for the job (docker: --ulimit memlock=-1), and run modprobe"
          + " nvidia-peermem.",
      "Call to ibv_…ibv_(reg_\\w*mr\\w*|create_cq|create_qp) failed"),
  IB_UNREACHABLE(
      "An InfiniBand or RoCE connection could not be set up",
      "The ports are on different fabrics or subnets, or the GID index is wrong.",
      "Name ports of one fabric in NCCL_IB_HCA, and compare NCCL_IB_GID_INDEX with show_gids.",
      "Call to ibv_modify_qp failed"),
  DUPLICATE_GPU(
      "Two ranks chose the same GPU",
      "The program does not select a device by its local rank, or there are more ranks than visible"
          + " GPUs.",
      "Set the device to the local rank before init, and check CUDA_VISIBLE_DEVICES.",
      "Duplicate GPU detected"),
  GPU_MEMORY(
      "GPU memory ran out",
      "The program or another process left too little for the library's buffers.",
      "Look for other processes in nvidia-smi, leave more memory free, or lower NCCL_BUFFSIZE.",
      "'out of memory'…(?i)cuda failure ",
      "Failed to CUDA calloc",
      "Failed to CUDA malloc"),
  P2P_DISABLED(
      "Peer-to-peer copies are off between GPUs that NVLink joins",
      "An NVLink or the fabric manager has failed.",
      "Check nvidia-smi nvlink -s and nvidia-smi topo -p2p n, and restart nvidia-fabricmanager.",
      "P2P is disabled between NVLINK"),
  P2P_REFUSED(
      "CUDA refused one GPU access to another's memory",
      "The GPUs cannot do peer-to-peer copies, as most GeForce cards cannot, or an IOMMU or a"
          + " virtual machine is in the way.",
      "Check nvidia-smi topo -p2p r. NCCL_P2P_DISABLE=1 goes through host memory instead.",
      "peer access is not supported between"),
  FABRIC_DOWN(
      "CUDA is not ready on a machine with NVSwitches",
      "The fabric manager is not running, or its version is not the driver's.",
      "Check systemctl status nvidia-fabricmanager, and install the version that nvidia-smi shows.",
      "system not yet initialized"),
  NVLS_FAILED(
      "NVLink SHARP could not be set up",
      "The fabric manager or an NVSwitch is in a bad state.",
      "Restart nvidia-fabricmanager and reset the GPUs; NCCL_NVLS_ENABLE=0 does without it.",
      "Failed to bind NVLink SHARP"),
  DEADLOCK(
      "The ranks are deadlocked",
      "Each of them is blocked in a call that needs a later call of another.",
      "Match each send with a recv, and put calls that must run concurrently in one group.",
      "MismatchException: ranks wait for each other"),
  CALL_MISMATCH(
      "The ranks' calls or settings differ",
      "They made different collectives or gave different sizes, or their NCCL_ settings or versions"
          + " differ.",
      "Compare the ranks' calls with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=COLL, and their settings.",
      "collective mismatch",
      "Mismatched collective",
      "io.jccl.MismatchException",
      " truncated : receiv"),
  CONNECT_FAILED(
      "A rank could not connect to another",
      "The address is that of an interface which the others cannot reach, a firewall is between"
          + " them, or that rank has died.",
      "Set NCCL_SOCKET_IFNAME to an interface that all machines share, and open all ports between"
          + " them.",
      "> failed…(?i)connect to \\S+<\\d+> failed",
      "socketPollConnect…^(?!.*retrying)",
      "Connect: exceeded retries",
      "exceeded error retry count"),
  PEER_CLOSED(
      "Another rank closed its connection",
      "That rank failed or was killed first, so this is seldom the cause.",
      "Read the log of the peer that is named, and its machine's dmesg.",
      "closed by remote peer",
      "reset by peer…socketProgress|Call to (recv|write)"),
  TIMEOUT(
      "A call timed out",
      "A rank did not make the call, or made another: it is slow, stuck or dead.",
      "Find the rank that reports no time-out. A jccl job also leaves flight records, which explain"
          + " reads.",
      "collective operation timeout",
      "Test timeout (",
      "io.jccl.JcclTimeoutException"),
  RANK_FAILED(
      "A jccl communicator failed",
      "A rank died, aborted, was late or made another call.",
      "Give jccl explain the folder of flight records that standard error names.",
      "io.jccl.RankFailedException",
      "jccl: warning: a communicator failed"),
  JOB_FAILED(
      "A CUDA or NCCL call failed",
      "The message is all that this input says.",
      "Run again with NCCL_DEBUG=INFO, and give the output of all ranks.",
      "Test CUDA failure",
      "Test NCCL failure",
      "Cuda failure …failure ['\\d]",
      "ncclUnhandledCudaError: ",
      "ncclSystemError: ",
      "ncclInternalError: ",
      "ncclRemoteError: ",
      "NCCL error");

  private record Wording(String phrase, Pattern pattern) {
    static Wording of(String text) {
      String[] parts = text.split("…", 2);
      return new Wording(parts[0], Pattern.compile(parts.length > 1 ? parts[1] : ""));
    }
  }

  private static final KnownFailure[] ALL = values();
  private static final PhraseFilter PHRASES =
      new PhraseFilter(
          Stream.of(ALL)
              .flatMap(knownFailure -> knownFailure.wordings.stream())
              .map(Wording::phrase));

  /**
   * The start of the message with which jccl logs a communicator's failure. It counts only in a
   * WARN message, because any program may print the same words.
   */
  private static final Pattern RANK_REPORT = Pattern.compile("rank \\d+: ");

  final String summary;
  final String cause;
  final String advice;

  @SuppressWarnings("ImmutableEnumChecker")
  private final List<Wording> wordings;

  KnownFailure(String summary, String cause, String advice, String... wordings) {
    this.summary = summary;
    this.cause = cause;
    this.advice = advice;
    this.wordings = List.of(wordings).stream().map(Wording::of).toList();
  }

  static @Nullable KnownFailure match(LogMessage message) {
    String text = message.text();
    if (PHRASES.mayContainAny(text)) {
      for (KnownFailure knownFailure : ALL) {
        for (Wording wording : knownFailure.wordings) {
          if (text.contains(wording.phrase()) && wording.pattern().matcher(text).find()) {
            return knownFailure;
          }
        }
      }
    }
    boolean isReport = message.level() == Level.WARN && RANK_REPORT.matcher(text).lookingAt();
    return isReport ? RANK_FAILED : null;
  }

  String id() {
    return name().toLowerCase(Locale.ROOT).replace('_', '-');
  }

  /** Whether this failure is usually a consequence of another rank's failure. */
  boolean isConsequence() {
    return compareTo(PEER_CLOSED) >= 0;
  }
}
