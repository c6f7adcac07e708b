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
  private static final int SINGLE_STEP = PROGRAM_LAUNCH.offset("singleStep");
  private static final int CHUNK_BATCH = PROGRAM_LAUNCH.offset("chunkBatch");
  private static final int BYTES = PROGRAM_LAUNCH.bytes();
  private static final int ROW_STRIDE = inLayout("rowStride");
  private static final int BLOCK_BYTES = inLayout("blockBytes");
  private static final int LAST_BLOCK_BYTES = inLayout("lastBlockBytes");
  private static final int LAST_ROW = inLayout("lastRow");
  private static final int PART_BYTES = inLayout("partBytes");
  private static final int LENGTH = inLayout("length");
  private static final int CHUNK_BYTES = inLayout("chunkBytes");
  private static final int CHUNKS = inLayout("chunks");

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
    programStore = new ProgramStore(context.device, cleanup);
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
    writeLayout();
    argument.putLong(PROGRAM, programStore.addressOf(program, onNewProgram));
    argument.putInt(PROGRAM_WORDS, program.words().length);
    boolean isUploaded = programStore.uploadPending(context.kernels, stream, sequence != CAPTURED);
    isUploaded |= context.endpoints.uploadForCollectives(sequence, stream);

    long batches = Math.ceilDiv(layout.chunks, Program.CHUNKS_PER_BATCH);
    if (connections.isStreamWaitMode
        && batches * program.steps().size() <= StreamWaitLauncher.MAX_SINGLE_STEPS) {
      launchSingleSteps(program, (int) batches, stream);
      return;
    }
    int blocks = grid.blocksFor(layout.chunkBytes, grid.blockLimit());
    if (blocks > 1) {
      blocks = Math.min(blocks, context.availableBlocks(stream, queue -> queue == 0));
    }
    context.queues.recordBlocks(0, sequence, blocks);
    // A kernel reads its program before it waits for the kernel ahead, so it cannot start early
    // after an upload.
    launchSteps(0, 0, blocks, stream, !isUploaded);
  }

  private void writeLayout() {
    argument.putLong(ROW_STRIDE, layout.rowStride);
    argument.putLong(BLOCK_BYTES, layout.blockBytes);
    argument.putLong(LAST_BLOCK_BYTES, layout.lastBlockBytes);
    argument.putLong(LAST_ROW, layout.lastRow);
    argument.putLong(PART_BYTES, layout.partBytes);
    argument.putLong(LENGTH, layout.length);
    argument.putLong(CHUNK_BYTES, layout.chunkBytes);
    argument.putLong(CHUNKS, layout.chunks);
  }

  private void launchSingleSteps(Program program, int batches, long stream) {
    int blocks = grid.blocksFor(layout.chunkBytes, grid.blocksWithoutWaits());
    long sequence = info.sequence;
    info.flags |= CallFlag.FOLLOWS_STREAM_WAIT.bit;
    List<ProgramStep> steps = program.steps();
    for (int batch = 0; batch < batches; batch++) {
      boolean isLastBatch = batch == batches - 1;
      int chunks =
          (int)
              Math.min(
                  Program.CHUNKS_PER_BATCH,
                  layout.chunks - (long) batch * Program.CHUNKS_PER_BATCH);
      for (int i = 0; i < steps.size(); i++) {
        ProgramStep step = steps.get(i);
        if (step.isOnce() && !isLastBatch) {
          continue;
        }
        // A collective's first send needs no wait for a free slot: every peer has started the
        // previous collective, so it has released all older slots.
        boolean waits = batch > 0 || i > 0 || receives(step);
        for (int f = 0; waits && f < step.fifos().size(); f++) {
          streamWaits.add(step.fifos().get(f).endpoint());
        }
        streamWaits.enqueueWait(info, step.isOnce() ? 1 : chunks, batch == 0, stream);
        info.sequence = isLastBatch && i == steps.size() - 1 ? sequence : 0;
        launchSteps(program.startOf(i), batch, blocks, stream, false);
      }
    }
  }

  private static boolean receives(ProgramStep step) {
    for (int i = 0; i < step.fifos().size(); i++) {
      if (step.fifos().get(i).role() == FifoAccess.FifoRole.IN) {
        return true;
      }
    }
    return false;
  }

  /** Launches the step that starts at a word of the program, for one batch, or with 0 all steps. */
  private void launchSteps(
      int singleStep, int batch, int blocks, long stream, boolean startsEarly) {
    info.writeTo(argument, CALL);
    argument.putInt(SINGLE_STEP, singleStep);
    argument.putInt(CHUNK_BATCH, batch);
    argument.copyTo(launcher.argument, BYTES);
    launcher.launch(context.kernels.runProgram(), blocks, grid.threads(), stream, startsEarly);
  }
}
