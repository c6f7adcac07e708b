package io.jccl.cuda.launch;

import static io.jccl.cuda.abi.Structs.BUFFERS;
import static io.jccl.cuda.abi.Structs.DIRECT_CALL;
import static io.jccl.cuda.abi.Structs.FUSED_LAUNCH;
import static io.jccl.cuda.abi.Structs.GROUP_LAUNCH;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.cuda.abi.BufferHandle;
import io.jccl.cuda.abi.CallOperands;
import io.jccl.cuda.abi.DirectCall;
import io.jccl.cuda.abi.DirectPlan;
import io.jccl.cuda.abi.KernelLimits;
import io.jccl.cuda.abi.Kernels;
import io.jccl.cuda.abi.StructWriter;
import io.jccl.cuda.driver.KernelLauncher;
import io.jccl.cuda.plan.DirectPlanner;
import io.jccl.cuda.plan.GridSizer;

/** Launches one rank's direct collectives. It is not thread-safe. */
public final class DirectLauncher {
  // A single launch is a group's, cut off after its first call.
  private static final int CALL_COUNT = GROUP_LAUNCH.offset("callCount");
  private static final int CALLS = GROUP_LAUNCH.offset("calls");
  private static final int CALL_BYTES = DIRECT_CALL.bytes();
  private static final int FUSED_RANKS = FUSED_LAUNCH.offset("ranks");
  private static final int FUSED_CALL = FUSED_LAUNCH.offset("call");
  private static final int FUSED_BUFFERS = FUSED_LAUNCH.offset("buffers");
  private static final int BUFFERS_BYTES = BUFFERS.bytes();

  private final LaunchContext context;
  private final Kernels kernels;
  private final DirectPlanner planner;
  private final GridSizer grid;
  private final int rank;
  private final long status;
  private final KernelLauncher launcher;
  private final StructWriter argument = new StructWriter(GROUP_LAUNCH.bytes());
  private final StructWriter fusedArgument = new StructWriter(FUSED_LAUNCH.bytes());
  private final DirectPlan fusedPlan = new DirectPlan();

  // The calls that are in the argument and wait for flush, and the launch that they need.
  private final BufferOverlaps buffers = new BufferOverlaps(KernelLimits.GROUP_CALLS);
  private int calls;
  private int firstChannel;
  private long kernel;
  private int blocks;
  private int threads;
  private long sequence;

  public DirectLauncher(LaunchContext context) {
    this.context = context;
    kernels = context.kernels;
    planner = context.connections.directPlanner;
    grid = planner.grid();
    rank = context.connections.rank;
    status = context.memory.statusAddress(0);
    launcher = new KernelLauncher(context.device, GROUP_LAUNCH.bytes());
    context.memory.writeChannelConfig(argument, GROUP_LAUNCH.offset("config"));
    fusedArgument.putLong(FUSED_LAUNCH.offset("comm"), context.memory.deviceComm());
  }

  /** Describes an enqueued call for the kernels. Only the rank's calling thread may do this. */
  public void prepare(Call call, long sequence, DirectCall direct) {
    direct.info.set(call, sequence, 0, status);
    CallOperands operands = direct.operands;
    operands.set(call, grid.ranks());
    DirectPlan plan = direct.plan;
    if (!plan.isFor(call.kind, direct.info.bytes, call.peer)) {
      planner.plan(call.kind, direct.info.bytes, call.peer, plan);
    }
    direct.firstChannel = planner.firstChannel(call.signature);
    direct.sendHandle =
        !plan.isLowLatency && plan.exposesInputOf(rank)
            ? context.handleOf(operands.send, operands.sendBytes, sequence)
            : BufferHandle.UNUSED;
    direct.recvHandle =
        !plan.isLowLatency && plan.exposesOutputOf(rank)
            ? context.handleOf(operands.recv, operands.recvBytes, sequence)
            : BufferHandle.UNUSED;
  }

  /**
   * Adds a call to the next launch. The calls of one launch run side by side, so one that depends
   * on an earlier call's buffers starts another launch.
   */
  public void add(DirectCall call, long stream) {
    if (calls > 0 && !fitsInLaunch(call, stream)) {
      flush(stream);
    }
    buffers.add(call.operands);
    sequence = call.info.sequence;
    DirectPlan plan = call.plan;
    call.writeTo(argument, CALLS + calls * CALL_BYTES, plan);
    threads = grid.threads();
    if (calls++ > 0) {
      int channels = planner.layout().channels();
      kernel = kernels.collectiveGroup();
      blocks =
          Math.clamp(
              Math.floorMod(call.firstChannel - firstChannel, channels) + plan.channels,
              blocks,
              channels);
      return;
    }
    firstChannel = call.firstChannel;
    blocks = plan.channels;
    if (plan.isLowLatency) {
      choosePacketKernel(plan);
    } else {
      kernel = kernels.bulk();
    }
  }

  /** Gives each thread as few packets as possible. The peers need not choose alike. */
  private void choosePacketKernel(DirectPlan plan) {
    int words = (int) plan.tileBytes / KernelLimits.PACKET_DATA_BYTES;
    boolean isPair = grid.ranks() == 2 && plan.kind == CallKind.ALL_REDUCE && !plan.hasTwoRounds;
    int packets = isPair ? words : words * grid.ranks();
    if (packets <= threads) {
      kernel = isPair ? kernels.pairAllReduce1() : kernels.lowLatency1();
    } else if (packets <= 2 * threads) {
      kernel = isPair ? kernels.pairAllReduce2() : kernels.lowLatency2();
      packets /= 2;
    } else {
      kernel = kernels.lowLatency4();
      packets /= 4;
    }
    threads = (packets + KernelLimits.WARP - 1) & -KernelLimits.WARP;
  }

  /**
   * The blocks of several calls must all be resident, because a peer that has launched the calls
   * one by one needs every block of the first before it starts the second.
   */
  private boolean fitsInLaunch(DirectCall call, long stream) {
    return calls < KernelLimits.GROUP_CALLS
        && !buffers.conflictWith(call.operands)
        && context.multiprocessorsOf(stream) >= planner.layout().channels();
  }

  public void flush(long stream) {
    if (calls > 0) {
      argument.putLong(CALL_COUNT, calls);
      argument.copyTo(launcher.argument, CALLS + calls * CALL_BYTES);
      calls = 0;
      buffers.clear();
      context.queues.recordBlocks(0, sequence, blocks);
      launcher.launch(kernel, blocks, threads, stream, true);
    }
  }

  /** Launches the matching calls of all ranks as one kernel. */
  public void launchFused(DirectCall[] callsByRank, long stream) {
    DirectCall first = callsByRank[0];
    planner.planFused(first.plan.kind, first.plan.bytes, first.plan.root, fusedPlan);
    fusedArgument.putLong(FUSED_RANKS, callsByRank.length);
    first.writeTo(fusedArgument, FUSED_CALL, fusedPlan);
    for (int each = 0; each < callsByRank.length; each++) {
      callsByRank[each].operands.writeBuffers(fusedArgument, FUSED_BUFFERS + each * BUFFERS_BYTES);
    }
    fusedArgument.copyTo(launcher.argument, FUSED_BUFFERS + callsByRank.length * BUFFERS_BYTES);
    launcher.launch(
        kernels.fused(), fusedPlan.channels * callsByRank.length, grid.threads(), stream, true);
  }
}
