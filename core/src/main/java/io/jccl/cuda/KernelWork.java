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

  final KernelCallArgs args = new KernelCallArgs();
  final ChunkLayout chunkLayout = new ChunkLayout();
  Program program = SendRecvPrograms.COPY;

  /** The address at which kernels find the program. */
  long programAddress;

  /** The signature that arriving messages must carry. */
  long expectedSignature;

  /** The handle by which peers find the input, if the program exposes it. */
  long handle;

  /** The offset that is added to the program's endpoint numbers. */
  int firstEndpoint;

  int queueIndex;

  /** The other rank of a one-way item, or -1 for a collective's own program. */
  int peer;

  /** Items of the same chain run one after another, and different chains run concurrently. */
  int chain;

  // These are computed for each launch.
  int threadBlocks;
  int callBlocks;
  int next;

  /** Whether the item only tells a peer where to read, and waits until the peer has read. */
  boolean onlyExposes() {
    return program.equals(SendRecvPrograms.EXPOSE);
  }

  boolean sends() {
    return onlyExposes() || program.equals(SendRecvPrograms.SEND);
  }

  long chunkBatches() {
    return Math.ceilDiv(chunkLayout.chunks(), Program.CHUNKS_PER_BATCH);
  }

  void writeTo(MemorySegment to, long at) {
    args.writeCall(to, at);
    chunkLayout.writeTo(to, at + KernelCallArgs.CALL_BYTES);
    long fields = at + FIELDS;
    to.set(JAVA_LONG, fields, expectedSignature);
    to.set(JAVA_LONG, fields + 8, handle);
    to.set(JAVA_LONG, fields + 16, programAddress);
    to.set(JAVA_INT, fields + 24, program.words().length);
    to.set(JAVA_INT, fields + 28, firstEndpoint);
    to.set(JAVA_INT, fields + 32, queueIndex);
    to.set(JAVA_INT, fields + 36, threadBlocks);
    to.set(JAVA_INT, fields + 40, callBlocks);
    to.set(JAVA_INT, fields + 44, next);
    restrictToStep(to, at, 0, 0, args.sequence);
  }

  /**
   * Restricts an encoded item to the step that starts at word {@code singleStep} of its program, in
   * one chunk batch. With 0, the item runs all steps.
   */
  static void restrictToStep(
      MemorySegment encoded, long at, int singleStep, int chunkBatch, long sequence) {
    encoded.set(JAVA_LONG, at, sequence);
    encoded.set(JAVA_INT, at + FIELDS + 48, singleStep);
    encoded.set(JAVA_INT, at + FIELDS + 52, chunkBatch);
  }
}
