package io.jccl.cli.trace;

import io.jccl.call.CallKind;
import io.jccl.call.CallRecord;
import io.jccl.trace.Span.IssueMode;

/**
 * One call of one rank. Its times are nanoseconds on that rank's clock.
 *
 * @param end the end time, which equals the start time if the call is unfinished
 */
record TracedCall(
    TraceFile file,
    CallRecord callRecord,
    long bytes,
    long thread,
    IssueMode mode,
    long start,
    long end,
    Outcome outcome) {
  enum Outcome {
    DONE,
    FAILED,
    UNFINISHED
  }

  boolean isCollective() {
    return !callRecord.kind().isTransfer();
  }

  /**
   * Returns whether the call was enqueued on a stream. Such a call ends as soon as it is enqueued,
   * so its end says nothing about the other ranks.
   */
  boolean isEnqueued() {
    return mode == IssueMode.ENQUEUED;
  }

  /**
   * Returns whether all ranks must have started this call before it ended. That is not true of a
   * broadcast, for example, whose root may finish much earlier.
   */
  boolean synchronizesAllRanks() {
    CallKind kind = callRecord.kind();
    boolean needsAll =
        kind == CallKind.BARRIER
            || (bytes > 0 && !kind.hasRoot() && kind != CallKind.ALL_TO_ALL_UNEVEN);
    return needsAll && isCollective() && outcome == Outcome.DONE && !isEnqueued();
  }

  String clock() {
    return file.header().clock();
  }
}
