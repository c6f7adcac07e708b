package io.jccl.program;

import io.jccl.call.CallKind;
import io.jccl.os.Errors;

/**
 * A rank's program, which is handed out only for chunks that fit in its slots and scratch memory.
 * The planner sizes chunks by a formula, and kernels check no bounds, so a mistake in that formula
 * would otherwise overwrite other messages.
 */
final class BoundsCheckedProgram {
  private final Program program;

  /** The least room that any message has for a piece, in one slot. */
  private double pieceRoom = Double.POSITIVE_INFINITY;

  BoundsCheckedProgram(Program program, int rank, GpuTopology topology) {
    this.program = program;
    for (ProgramStep step : program.steps()) {
      for (FifoAccess fifo : step.fifos) {
        long slotBytes =
            program.usesPackets()
                ? topology.slots().packetData()
                : topology.slotBytes(rank, fifo.peer());
        if (fifo.pieces() > 0) {
          pieceRoom = Math.min(pieceRoom, (double) slotBytes / fifo.pieces());
        }
      }
    }
  }

  /** Returns the program, or throws if a layout's chunks are too long for it. */
  Program get(CallKind kind, ChunkLayout layout) {
    int slots = program.usesPackets() ? layout.messages : 1;
    long scratchBytes = (long) layout.batch * program.scratchBlocks() * layout.chunkBytes;
    if (layout.chunkBytes > slots * pieceRoom || scratchBytes > GpuPlanner.SCRATCH_BYTES) {
      throw Errors.internal(
          ("jccl has planned chunks of %d bytes for %s, which do not fit in the GPU's slots or"
                  + " scratch memory. This is a bug; a smaller NCCL_BUFFSIZE may avoid it")
              .formatted(layout.chunkBytes, kind));
    }
    return program;
  }
}
