package io.jccl.trace;

import org.jspecify.annotations.Nullable;

/**
 * The time from the start of one call to its end, as a {@link Tracer} records it. Spans are reused.
 */
public final class Span {
  /** How a call was issued. Trace files hold the ordinals. */
  public enum IssueMode {
    BLOCKING,
    SUBMITTED,
    /** On a GPU stream. The span ends once the call is enqueued. */
    ENQUEUED
  }

  public String method = "";
  public IssueMode mode = IssueMode.BLOCKING;
  public long signature;
  public long number;
  public long count;
  public long bytes;

  /** The root of a collective, the peer of a transfer, or -1. */
  public int peer;

  /** Null unless the span is open. */
  @Nullable Tracer tracer;

  long recordNumber;
  long nvtxRange;
  @Nullable CallEvent event;

  /** Ends the span. Has no effect unless the span is open. */
  public void end(boolean failed) {
    Tracer open = TracingSwitch.isEnabled() ? tracer : null;
    if (open != null) {
      tracer = null;
      open.end(this, failed);
    }
  }
}
