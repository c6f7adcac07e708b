package io.jccl.cuda.launch;

import static io.jccl.cuda.abi.CallInfo.CAPTURED;
import static io.jccl.cuda.abi.Structs.CHUNK_LAYOUT;
import static io.jccl.cuda.abi.Structs.PROGRAM_LAUNCH;

import io.jccl.call.Call;
import io.jccl.cuda.abi.CallFlag;
import io.jccl.cuda.abi.CallInfo;
import io.jccl.cuda.abi.CallOperands;
import io.jccl.cuda.abi.StructWriter;
import io.jccl.cuda.connect.GpuConnections;
import io.jccl.cuda.driver.KernelLauncher;
import io.jccl.cuda.plan.GridSizer;
import io.jccl.memory.CleanupStack;
import io.jccl.program.ChunkLayout;
import io.jccl.program.FifoAccess;
import io.jccl.program.Program;
import io.jccl.program.ProgramStep;
import java.util.List;
import java.util.function.Consumer;

/** Launches one rank's collectives that run a program. Only the rank's calling thread uses it. */
public final class ProgramLauncher {
  private static final int CALL = PROGRAM_LAUNCH.offset("call");
  private static final int OPERANDS = PROGRAM_LAUNCH.offset("operands");
  private static final int PROGRAM = PROGRAM_LAUNCH.offset("program");
  private static final int PROGRAM_WORDS = PROGRAM_LAUNCH.offset("programWords");
  private static final int UNIT_FACTOR = PROGRAM_LAUNCH.offset("unitFactor");
  private static final int FIRST_ITERATION = PROGRAM_LAUNCH.offset("firstIteration");
  private static final int END_ITERATION = PROGRAM_LAUNCH.offset("endIteration");
  private static final int SCRATCH_BLOCKS = PROGRAM_LAUNCH.offset("scratchBlocks");
  private static final int CHANNELS = PROGRAM_LAUNCH.offset("channels");
  private static final int MESSAGES = PROGRAM_LAUNCH.offset("messages");
  private static final int BYTES = PROGRAM_LAUNCH.bytes();
  private static final int BLOCK_BYTES = inLayout("blockBytes");
  private static final int CHUNK_BYTES = inLayout("chunkBytes");
  private static final int CHUNKS = inLayout("chunks");
  private static final int BATCH = inLayout("batch");

  private final LaunchContext context;
  private final GpuConnections connections;
  private final GridSizer grid;
  private final ProgramStore programStore;
  private final Consumer<Program> onNewProgram;
  private final StreamWaitLauncher streamWaits;
  private final KernelLauncher launcher;
  private final StructWriter argument = new StructWriter(BYTES);
  private final CallInfo info = new CallInfo();
  private final CallOperands operands = new CallOperands();
  private final ChunkLayout layout = new ChunkLayout();

  public ProgramLauncher(LaunchContext context, CleanupStack cleanup) {
    this.context = context;
    connections = context.connections;
    grid = connections.grid;
    programStore = new ProgramStore(context.device, grid.ranks(), cleanup);
    onNewProgram = connections::prepareFor;
    streamWaits = new StreamWaitLauncher(context);
    launcher = new KernelLauncher(context.device, BYTES);
    argument.putLong(PROGRAM_LAUNCH.offset("comm"), context.memory.deviceComm());
  }

  private static int inLayout(String field) {
    return PROGRAM_LAUNCH.offset("layout") + CHUNK_LAYOUT.offset(field);
  }

  public void launch(Call call, long sequence, long stream) {
    Program program = connections.gpuPlanner.prepare(call, layout);
    info.set(call, sequence, 0, context.memory.statusAddress(0));
    operands.set(call, grid.ranks());
    operands.writeTo(argument, OPERANDS);
    argument.putLong(UNIT_FACTOR, CallOperands.wideBits(call.type, 1));
    writeLayout(program);
    long address = programStore.addressOf(program, onNewProgram);
    boolean isUploaded = programStore.uploadPending(context.kernels, stream, sequence != CAPTURED);
    isUploaded |= context.endpoints.uploadForCollectives(sequence, stream);

    int iterations = program.iterations(layout);
    if (connections.isStreamWaitMode
        && (long) iterations * program.steps().size() <= StreamWaitLauncher.MAX_SINGLE_STEPS) {
      launchSingleSteps(program, address, stream);
      return;
    }
    int blocks = grid.programBlocks(program, layout, grid.blockLimit());
    if (blocks > 1) {
      blocks = Math.min(blocks, context.availableBlocks(stream, queue -> queue == 0));
    }
    context.queues.recordBlocks(0, sequence, blocks);
    writeRange(address, program.words().length, 0, iterations);
    // A kernel reads its program before it waits for the kernel ahead, so it cannot start early
    // after an upload.
    launcher.launch(
        program.usesPackets() ? context.kernels.runPacketProgram() : context.kernels.runProgram(),
        blocks,
        grid.programThreads(program, layout),
        stream,
        !isUploaded);
  }

  private void writeLayout(Program program) {
    argument.putLong(BLOCK_BYTES, layout.blockBytes);
    argument.putInt(CHUNK_BYTES, layout.chunkBytes);
    argument.putInt(CHUNKS, layout.chunks);
    argument.putInt(BATCH, layout.batch);
    argument.putInt(MESSAGES, layout.messages);
    argument.putInt(SCRATCH_BLOCKS, program.scratchBlocks());
    argument.putInt(CHANNELS, program.channels());
  }

  /** Completes the argument, for the steps in some words and for some iterations. */
  private void writeRange(long address, int words, int firstIteration, int endIteration) {
    info.writeTo(argument, CALL);
    argument.putLong(PROGRAM, address);
    argument.putInt(PROGRAM_WORDS, words);
    argument.putInt(FIRST_ITERATION, firstIteration);
    argument.putInt(END_ITERATION, endIteration);
    argument.copyTo(launcher.argument, BYTES);
  }

  private void launchSingleSteps(Program program, long address, long stream) {
    int blocks = grid.programBlocks(program, layout, grid.blocksWithoutWaits());
    int threads = grid.programThreads(program, layout);
    long sequence = info.sequence;
    info.flags |= CallFlag.FOLLOWS_STREAM_WAIT.bit;
    List<ProgramStep> steps = program.steps();
    int last = program.iterations(layout) * steps.size() - 1;
    while (last > 0 && !steps.get(last % steps.size()).isDue(layout, last / steps.size())) {
      last--;
    }
    for (int turn = 0; turn <= last; turn++) {
      int iteration = turn / steps.size();
      int i = turn % steps.size();
      if (turn < last && !steps.get(i).isDue(layout, iteration)) {
        continue;
      }
      // A collective's first send needs no wait for a free slot: every peer has started the
      // previous collective, so it has released all older slots.
      if (turn > 0 || receives(steps.get(i))) {
        awaitFifos(steps.get(i).fifos(), iteration, stream);
      }
      info.sequence = turn == last ? sequence : 0;
      int words = program.startOf(i + 1) - program.startOf(i);
      writeRange(address + 4L * program.startOf(i), words, iteration, iteration + 1);
      launcher.launch(context.kernels.runProgram(), blocks, threads, stream, false);
    }
  }

  /**
   * Has the stream wait for a step's messages in an iteration. Of a peer's first batch it awaits
   * only the first message, whose header may show that no other will come. The kernel awaits the
   * rest.
   */
  private void awaitFifos(List<FifoAccess> fifos, int iteration, long stream) {
    for (int messages = 1; messages <= layout.batch; messages++) {
      for (int i = 0; i < fifos.size(); i++) {
        FifoAccess fifo = fifos.get(i);
        int due = fifo.timing().chunksDue(layout, iteration);
        boolean isFirst = !fifo.sends() && iteration == fifo.timing().lag();
        if (messages == (isFirst ? Math.min(1, due) : due)) {
          streamWaits.add(fifo.endpoint());
        }
      }
      streamWaits.enqueueWait(info, messages, false, stream);
    }
  }

  private static boolean receives(ProgramStep step) {
    for (int i = 0; i < step.fifos().size(); i++) {
      if (!step.fifos().get(i).sends()) {
        return true;
      }
    }
    return false;
  }
}
