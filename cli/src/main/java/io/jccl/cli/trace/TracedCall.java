package io.jccl.cli.trace;

import io.jccl.call.CallKind;
import io.jccl.call.CallRecord;
import io.jccl.trace.Span.Way;

/**
 * One call of one rank. Its times are nanoseconds by that rank's clock.
 *
 * @param end the same as the start if it is unfinished
 */
record TracedCall(
    TraceFile file,
    CallRecord note,
    long bytes,
    long thread,
    Way way,
    long start,
    long end,
    Outcome outcome) {
  enum Outcome {
    DONE,
    FAILED,
    UNFINISHED
  }

  boolean isCollective() {
    return !note.kind().isTransfer();
  }

  /** If so, it ends when its stream has it, and tells nothing of the other ranks. */
  boolean isEnqueued() {
    return way == Way.ENQUEUED;
  }

  /** If so, all ranks had begun when it ended. A broadcast's root, say, may be done long before. */
  boolean hasHeardFromAll() {
    CallKind kind = note.kind();
    boolean needsAll =
        kind == CallKind.BARRIER
            || (bytes > 0 && !kind.hasRoot() && kind != CallKind.ALL_TO_ALL_UNEVEN);
    return needsAll && isCollective() && outcome == Outcome.DONE && !isEnqueued();
  }

  String clock() {
    return file.header().clock();
  }
}
