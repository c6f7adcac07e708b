package io.jccl.cuda;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.program.ChunkLayout;
import io.jccl.program.Program;
import io.jccl.program.SendRecvPrograms;
import java.lang.foreign.MemorySegment;

/**
 * A work item: a program and the call that it runs on. It matches {@code KernelWork} in {@code
 * program.cuh}, and is reused from call to call.
 */
final class KernelWork {
  static final int BYTES = KernelCallArgs.CALL_BYTES + ChunkLayout.BYTES + 56;

  private static final int FIELDS = KernelCallArgs.CALL_BYTES + ChunkLayout.BYTES;

  final KernelCallArgs request = new KernelCallArgs();
  final ChunkLayout chunkLayout = new ChunkLayout();
  Program program = SendRecvPrograms.COPY;

  /** The address at which kernels find the program. */
  long programAddress;

  /** The signature that arriving messages must carry. */
  long expected;

  /** The handle by which peers find the input, if the program exposes it. */
  long loan;

  /** The index of the endpoint that the program calls 0. */
  int firstEnd;

  int lane;

  /** The other rank of a one-way item, or -1 for a collective's own program. */
  int peer;

  /** Items of the same chain run one after another, and different chains run concurrently. */
  int strand;

  // These are computed for each launch.
  int workers;
  int crowd;
  int next;

  /** Whether the item only tells a peer where to read, and waits until the peer has read. */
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

  /**
   * Restricts an encoded item to the step that starts at {@code singleStep}, in one chunk batch.
   */
  static void narrow(MemorySegment job, long at, int turn, int wave, long ticket) {
    job.set(JAVA_LONG, at, ticket);
    job.set(JAVA_INT, at + FIELDS + 48, turn);
    job.set(JAVA_INT, at + FIELDS + 52, wave);
  }
}
