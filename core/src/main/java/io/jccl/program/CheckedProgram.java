package io.jccl.program;

/**
 * A rank's program, which is handed out only for chunks that fit in its slots and scratch memory.
 * The planner sizes chunks by a formula, and kernels check no bounds, so a mistake in that formula
 * would otherwise overwrite other messages.
 */
final class CheckedProgram {
  private final Program program;

  /** The least room that any message has for a piece, in one slot. */
  private double pieceRoom = Double.POSITIVE_INFINITY;

  CheckedProgram(Program program, int rank, GpuTopology topology) {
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
  Program get(ChunkLayout layout) {
    int slots = program.usesPackets() ? layout.messages : 1;
    long scratchBytes = (long) layout.batch * program.scratchBlocks() * layout.chunkBytes;
    if (layout.chunkBytes > slots * pieceRoom || scratchBytes > GpuPlanner.SCRATCH_BYTES) {
      throw new IllegalStateException(
          "the planned chunks of %d bytes do not fit in the GPU's slots or scratch memory"
              .formatted(layout.chunkBytes));
    }
    return program;
  }
}
