package io.jccl.cuda;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.program.Cut;
import io.jccl.program.OneWay;
import io.jccl.program.Program;
import java.lang.foreign.MemorySegment;

/** A program and what it runs on: {@code Job} in {@code program.cuh}. Reused from call to call. */
final class Job {
  static final int BYTES = Request.CALL_BYTES + Cut.BYTES + 56;

  private static final int FIELDS = Request.CALL_BYTES + Cut.BYTES;

  final Request request = new Request();
  final Cut cut = new Cut();
  Program program = OneWay.COPY;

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
    return program.equals(OneWay.LEND);
  }

  boolean sends() {
    return onlyLends() || program.equals(OneWay.SEND);
  }

  long waves() {
    return Math.ceilDiv(cut.laps(), Program.LAPS_IN_A_WAVE);
  }

  void writeTo(MemorySegment to, long at) {
    request.writeCall(to, at);
    cut.writeTo(to, at + Request.CALL_BYTES);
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
