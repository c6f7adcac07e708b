package io.jccl.cuda.abi;

import static io.jccl.cuda.abi.KernelLimits.GROUP_CALLS;
import static io.jccl.cuda.abi.KernelLimits.INLINE_TRANSFERS;
import static io.jccl.cuda.abi.KernelLimits.MAX_CHANNELS;
import static io.jccl.cuda.abi.KernelLimits.MAX_RANKS;
import static io.jccl.cuda.abi.KernelLimits.MAX_STEP_FIFOS;
import static io.jccl.cuda.abi.KernelLimits.MAX_THREAD_BLOCKS;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.program.Program;
import java.lang.foreign.MemoryLayout;
import java.util.ArrayList;
import java.util.List;

/**
 * Declares every struct of the kernels that Java reads, writes or allocates. All of Java's offsets
 * come from here, and the kernels do not compile if theirs differ. The headers explain the fields.
 */
public final class Structs {
  private static final List<DeviceStruct> ALL = new ArrayList<>();

  // reduce.cuh and device_comm.cuh
  public static final DeviceStruct BUFFERS =
      struct("Buffers", u64("send"), u64("recv"), u64("factor"));
  static final DeviceStruct ARITHMETIC =
      struct("Arithmetic", u32("type"), u32("op"), u64("divisor"));
  static final DeviceStruct OPERANDS =
      struct("Operands", ARITHMETIC.field("arithmetic"), BUFFERS.field("buffers"));
  static final DeviceStruct KERNEL_STATUS =
      aligned(
          "KernelStatus",
          256,
          u64("finished"),
          u64("failed"),
          u64("stalledAt"),
          u64("resumedAt"),
          u64("signature"),
          u64("count"),
          u64("mismatchedPeer"),
          u64("ownSignature"),
          u64("ownCount"),
          u64("peerSignature"),
          u64("peerCount"),
          array("awaited", KernelLimits.WARP, JAVA_INT),
          u64("timeoutNanos"),
          u64("holds"));
  static final DeviceStruct CALL_INFO =
      struct(
          "CallInfo",
          u64("sequence"),
          u64("signature"),
          u64("count"),
          u64("bytes"),
          u64("timeoutNanos"),
          u64("status"),
          u32("queue"),
          u32("flags"));
  public static final DeviceStruct QUEUE_STATE =
      aligned("QueueState", 16, u32("ended"), u32("isReported"), u32("isHeld"));
  public static final DeviceStruct PEER_CHANNELS =
      aligned("PeerChannels", 16, u64("inbound"), u64("outbound"));
  public static final DeviceStruct CHANNEL_STATE =
      struct("ChannelState", u64("round"), u64("step"));
  public static final DeviceStruct DEVICE_COMM =
      aligned(
          "DeviceComm",
          128,
          array("peers", MAX_RANKS, PEER_CHANNELS.layout()),
          array("groupStatuses", MAX_RANKS, JAVA_LONG),
          u64("groupFailed"),
          u64("abort"),
          u64("endpoints"),
          u64("scratch"),
          array("channels", MAX_CHANNELS, CHANNEL_STATE.layout()),
          u64("failed"),
          u64("anyFailed"),
          u32("hasReportedMismatch"));

  // direct_call.cuh, channel.cuh, collectives.cuh and fused.cuh
  static final DeviceStruct DIRECT_PLAN =
      struct(
          "DirectPlan",
          u64("pieceBytes"),
          u64("tileBytes"),
          u64("sendStride"),
          u64("recvStride"),
          u32("sources"),
          u32("targets"),
          u32("workers"),
          u32("idleRank"),
          u32("tileReciprocal"),
          u32("channels"),
          u32("flags"));
  public static final DeviceStruct DIRECT_CALL =
      struct(
          "DirectCall",
          CALL_INFO.field("info"),
          OPERANDS.field("operands"),
          DIRECT_PLAN.field("plan"),
          u64("sendHandle"),
          u64("recvHandle"),
          u32("firstChannel"));
  public static final DeviceStruct CHANNEL_CONFIG =
      struct(
          "ChannelConfig",
          u64("comm"),
          u64("mappings"),
          u32("rank"),
          u32("ranks"),
          u32("channels"),
          u32("systemScope"),
          u32("roundPackets"),
          u32("stagingBytes"),
          u32("channelBytes"));
  public static final DeviceStruct CHANNEL_FLAGS =
      aligned("ChannelFlags", 128, u64("step"), u64("revoked"));
  public static final DeviceStruct SINGLE_LAUNCH = directLaunch("SingleLaunch", 1);
  public static final DeviceStruct GROUP_LAUNCH = directLaunch("GroupLaunch", GROUP_CALLS);
  public static final DeviceStruct FUSED_LAUNCH =
      struct(
          "FusedLaunch",
          u64("comm"),
          u64("ranks"),
          DIRECT_CALL.field("call"),
          array("buffers", MAX_RANKS, BUFFERS.layout()));

  // fifo.cuh, transfers.cuh and stream_wait.cuh
  static final DeviceStruct PACKET = aligned("Packet", 16, u64("low"), u64("high"));
  static final DeviceStruct FIFO_HEADER =
      aligned(
          "FifoHeader",
          64,
          PACKET.field("signature"),
          PACKET.field("count"),
          PACKET.field("bytes"),
          PACKET.field("extra"));
  static final DeviceStruct STREAM_WAIT_FLAG =
      struct("StreamWaitFlag", u64("wanted"), u64("signaled"));
  static final DeviceStruct FIFO_CONTROL_BLOCK =
      aligned(
          "FifoControlBlock",
          512,
          array("headers", Program.SLOTS, FIFO_HEADER.layout()),
          u64("released"),
          u64("revoked"),
          STREAM_WAIT_FLAG.field("arrival"),
          STREAM_WAIT_FLAG.field("slotFree"),
          u32("readers"));
  static final DeviceStruct FIFO_CONFIG =
      struct(
          "FifoConfig",
          u64("local"),
          u64("remote"),
          u64("slots"),
          u64("packets"),
          u64("mappings"),
          u64("ownWaitFlags"),
          u64("peerWaitFlags"),
          u32("slotBytes"),
          u32("slotPackets"),
          u32("peer"),
          u32("systemScope"),
          u32("isOnHost"));
  public static final DeviceStruct FIFO_ENDPOINT =
      aligned(
          "FifoEndpoint",
          128,
          FIFO_CONFIG.field("config"),
          u64("completed").withByteAlignment(128),
          array("arrivals", Program.SLOTS, JAVA_INT),
          array("reached", MAX_THREAD_BLOCKS, JAVA_LONG),
          u64("mirroredReleased"),
          array("mirroredHeaders", Program.SLOTS, FIFO_HEADER.layout()));
  public static final DeviceStruct TRANSFER =
      struct(
          "Transfer",
          CALL_INFO.field("call"),
          u64("expectedSignature"),
          u64("buffer"),
          u64("handle"),
          u64("endpoint"),
          u64("begin"),
          u64("end"),
          u32("chunkBytes"),
          u32("blocks"),
          u32("callBlocks"),
          u32("next"));
  public static final DeviceStruct EXTRA_BLOCK =
      struct("ExtraBlock", JAVA_BYTE.withName("chain"), JAVA_BYTE.withName("block"));
  public static final DeviceStruct TRANSFER_LAUNCH =
      struct(
          "TransferLaunch",
          u64("comm"),
          u64("spilled"),
          u64("chains"),
          array("extraBlocks", MAX_THREAD_BLOCKS, EXTRA_BLOCK.layout()),
          array("transfers", INLINE_TRANSFERS, TRANSFER.layout()));
  public static final DeviceStruct STREAM_WAIT_LAUNCH =
      struct(
          "StreamWaitLaunch",
          u64("comm"),
          CALL_INFO.field("call"),
          u32("furtherSends"),
          u32("furtherReceives"),
          u32("endpointCount"),
          array("endpoints", MAX_STEP_FIFOS, JAVA_INT));

  // program.cuh
  public static final DeviceStruct CHUNK_LAYOUT =
      struct("ChunkLayout", u64("blockBytes"), u32("chunkBytes"), u32("chunks"), u32("batch"));
  public static final DeviceStruct PROGRAM_LAUNCH =
      struct(
          "ProgramLaunch",
          u64("comm"),
          CALL_INFO.field("call"),
          OPERANDS.field("operands"),
          CHUNK_LAYOUT.field("layout"),
          u64("unitFactor"),
          u64("program"),
          u32("programWords"),
          u32("firstIteration"),
          u32("endIteration"),
          u32("scratchBlocks"),
          u32("channels"),
          u32("messages"));

  // kernels.cu
  public static final DeviceStruct COPY_PROGRAM_ARGS =
      struct("CopyProgramArgs", u64("target"), u64("source"), u64("words"));
  public static final DeviceStruct NEW_ENDPOINT =
      struct("NewEndpoint", FIFO_CONFIG.field("config"), u64("address"), u32("index"));
  public static final DeviceStruct ADD_ENDPOINTS_LAUNCH =
      struct(
          "AddEndpointsLaunch",
          u64("comm"),
          array("endpoints", KernelLimits.NEW_ENDPOINTS, NEW_ENDPOINT.layout()));
  public static final DeviceStruct GUARD_ARGS =
      struct("GuardArgs", u64("status"), u64("abort"), u64("sequence"), u64("hasEnded"));
  public static final DeviceStruct PROBE_ARGS = struct("ProbeArgs", u64("target"), u64("word"));
  static final DeviceStruct SELF_TEST_ARGS =
      struct("SelfTestArgs", array("ranks", KernelSelfTest.RANKS, OPERANDS.layout()));

  private Structs() {}

  /** Returns C++ that fails to compile if the kernels lay out any struct otherwise. */
  static String assertions() {
    StringBuilder source =
        new StringBuilder(
            """
            #define CHECK_STRUCT(S, SIZE) static_assert(sizeof(S) == SIZE, "Java sizes " #S " otherwise");
            #define CHECK_FIELD(S, F, AT, SIZE) static_assert( \\
              OFFSET_OF(S, F) == AT && sizeof(S::F) == SIZE, "Java places " #S "::" #F " otherwise");
            """);
    for (DeviceStruct struct : ALL) {
      struct.appendAssertions(source);
    }
    return source.toString();
  }

  private static DeviceStruct directLaunch(String name, int calls) {
    return struct(
        name,
        CHANNEL_CONFIG.field("config"),
        u64("callCount"),
        array("calls", calls, DIRECT_CALL.layout()));
  }

  private static DeviceStruct struct(String name, MemoryLayout... fields) {
    return aligned(name, 1, fields);
  }

  private static DeviceStruct aligned(String name, int alignment, MemoryLayout... fields) {
    ALL.add(DeviceStruct.of(name, alignment, fields));
    return ALL.getLast();
  }

  private static MemoryLayout u64(String name) {
    return JAVA_LONG.withName(name);
  }

  private static MemoryLayout u32(String name) {
    return JAVA_INT.withName(name);
  }

  private static MemoryLayout array(String name, int length, MemoryLayout element) {
    return MemoryLayout.sequenceLayout(length, element).withName(name);
  }
}
