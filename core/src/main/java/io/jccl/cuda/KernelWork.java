package io.jccl.cuda;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.program.ChunkLayout;
import io.jccl.program.Program;
import io.jccl.program.SendRecvPrograms;
import java.lang.foreign.MemorySegment;

/**
 * A program and what it runs on: {@code KernelWork} in {@code program.cuh}. Reused from call to
 * call.
 */
final class KernelWork {
  static final int BYTES = KernelCallArgs.CALL_BYTES + ChunkLayout.BYTES + 56;

  private static final int FIELDS = KernelCallArgs.CALL_BYTES + ChunkLayout.BYTES;

  final KernelCallArgs request = new KernelCallArgs();
  final ChunkLayout chunkLayout = new ChunkLayout();
  Program program = SendRecvPrograms.COPY;

  /** Where kernels find the program. */
  long programAddress;

  /** The signature that arriving messages must carry. */
  long expected;

  /** How peers know the input, if the program lends it. */
  long loan;

  /** The index of the end that the program calls 0. */
  int firstEnd;

  int lane;

  /** The other rank of a one-way job; -1 for a collective's own program. */
  int peer;

  /** Jobs with the same strand run one after another, and others beside them. */
  int strand;

  // Worked out for a launch.
  int workers;
  int crowd;
  int next;

  /** Whether it only tells a peer where to read, and waits for that. */
  boolean onlyLends() {
    return program.equals(SendRecvPrograms.LEND);
  }

  boolean sends() {
    return onlyLends() || program.equals(SendRecvPrograms.SEND);
  }

  long waves() {
    return Math.ceilDiv(chunkLayout.laps(), Program.LAPS_IN_A_WAVE);
  }

  void writeTo(MemorySegment to, long at) {
    request.writeCall(to, at);
    chunkLayout.writeTo(to, at + KernelCallArgs.CALL_BYTES);
    long fields = at + FIELDS;
    to.set(JAVA_LONG, fields, expected);
    to.set(JAVA_LONG, fields + 8, loan);
    to.set(JAVA_LONG, fields + 16, programAddress);
    to.set(JAVA_INT, fields + 24, program.words().length);
    to.set(JAVA_INT, fields + 28, firstEnd);
    to.set(JAVA_INT, fields + 32, lane);
    to.set(JAVA_INT, fields + 36, workers);
    to.set(JAVA_INT, fields + 40, crowd);
    to.set(JAVA_INT, fields + 44, next);
    narrow(to, at, 0, 0, request.ticket);
  }

  /** Cuts a job that has been written down to the step that starts at {@code turn}, in one wave. */
  static void narrow(MemorySegment job, long at, int turn, int wave, long ticket) {
    job.set(JAVA_LONG, at, ticket);
    job.set(JAVA_INT, at + FIELDS + 48, turn);
    job.set(JAVA_INT, at + FIELDS + 52, wave);
  }
}
