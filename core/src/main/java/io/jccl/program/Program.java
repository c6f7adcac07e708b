package io.jccl.program;

import java.util.List;
import java.util.Set;
import java.util.stream.IntStream;

/**
 * The steps that one rank's kernel runs for a call, as data. The call's bytes are {@linkplain
 * ChunkLayout divided} into chunks, and the kernel goes through the steps for a <i>batch</i> of a
 * few chunks at a time, as their {@link Timing} says.
 */
public final class Program {
  public static final int CHUNKS_PER_BATCH = 2;

  /** A FIFO holds two batches, so a rank can send one while its peer still works on the last. */
  public static final int SLOTS = 2 * CHUNKS_PER_BATCH;

  /** The limits of a program that runs in packets. */
  public static final int MAX_PACKET_FIFOS = 32;

  public static final int MAX_PACKET_OPERATIONS = 256;

  /** The data in the packets of one warp. A piece in packets is a multiple of this. */
  public static final int WARP_PACKET_BYTES = 512;

  // The sizes of the structs in program.cuh.
  private static final int STEP_WORDS = 4;
  private static final int FIFO_WORDS = 3;
  private static final int OPERATION_WORDS = 3;

  private final List<ProgramStep> steps;
  private final boolean usesPackets;
  private final int[] starts;
  private final int[] words;
  private int maxLag;
  private int channels = 1;
  private int scratchBlocks;
  private int maxCost;

  Program(List<ProgramStep> steps, boolean usesPackets) {
    this.steps = List.copyOf(steps);
    this.usesPackets = usesPackets;
    starts = new int[steps.size() + 1];
    IntStream.Builder out = IntStream.builder();
    for (int i = 0; i < steps.size(); i++) {
      starts[i + 1] = starts[i] + encode(steps.get(i), out);
    }
    if (usesPackets) {
      addPositions(steps.getFirst(), starts[1], out);
    }
    words = out.build().toArray();
  }

  /** Not to be changed. */
  public List<ProgramStep> steps() {
    return steps;
  }

  /** Whether it is a {@link PacketProgram}. */
  public boolean usesPackets() {
    return usesPackets;
  }

  /** As {@code program.cuh} reads it. Not to be changed. */
  public int[] words() {
    return words;
  }

  /** Returns where in the words a step begins, or their number for the step after the last. */
  public int startOf(int step) {
    return starts[step];
  }

  public int iterations(ChunkLayout layout) {
    return Math.ceilDiv(layout.chunks, layout.batch) + maxLag;
  }

  public int channels() {
    return channels;
  }

  /** Returns the blocks of scratch memory that one chunk needs. */
  public int scratchBlocks() {
    return scratchBlocks;
  }

  /** Returns the size of a copy that takes as long as the longest step. */
  public long bytesPerStep(ChunkLayout layout) {
    return (long) layout.chunkBytes * Math.max(1, maxCost / (ReduceCopy.SOURCE_COST + 1));
  }

  /** Says where each operation of a step starts, so that threads can decode them side by side. */
  private static void addPositions(ProgramStep step, int length, IntStream.Builder out) {
    int position = length - OPERATION_WORDS * step.operations.size() - step.operandCount();
    for (ReduceCopy operation : step.operations) {
      out.add(position);
      position += OPERATION_WORDS + operation.operandCount();
    }
  }

  /** Returns the step's length in words. */
  private int encode(ProgramStep step, IntStream.Builder out) {
    Set<Timing> timings = step.timings();
    int operands = step.operandCount();
    int length =
        STEP_WORDS
            + timings.size()
            + FIFO_WORDS * step.fifos.size()
            + OPERATION_WORDS * step.operations.size()
            + operands;
    out.add(length).add(timings.size()).add(step.fifos.size()).add(step.cost());
    maxCost = Math.max(maxCost, step.cost());
    for (Timing timing : timings) {
      out.add(timing.encoded());
      maxLag = Math.max(maxLag, timing.lag());
    }
    for (FifoAccess fifo : step.fifos) {
      out.add(fifo.endpoint()).add(fifo.pieces()).add(fifo.timing().encoded());
    }
    for (ReduceCopy operation : step.operations) {
      encode(operation, out);
    }
    return length;
  }

  private void encode(ReduceCopy operation, IntStream.Builder out) {
    channels = Math.max(channels, operation.channel() + 1);
    out.add(
        operation.mode()
            | operation.channel() << 8
            | operation.sources().size() << 16
            | operation.targets().size() << 24);
    out.add(operation.block()).add(operation.timing().encoded());
    for (Operand source : operation.sources()) {
      out.add(source.encoded());
    }
    for (Operand target : operation.targets()) {
      out.add(target.encoded());
      if (target.area() == Operand.OperandArea.SCRATCH) {
        scratchBlocks = Math.max(scratchBlocks, target.index() + 1);
      }
    }
  }
}
