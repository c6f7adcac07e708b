package io.jccl.engine;

import io.jccl.call.Call;
import io.jccl.call.CallSignature;
import io.jccl.host.HostContext;
import io.jccl.trace.CounterRecorder;
import io.jccl.trace.Span;
import io.jccl.trace.Span.IssueMode;
import io.jccl.trace.Tracer;

/** Counts the calls that a rank makes, and opens a span for each if tracing is on. */
public final class CallInstrumentation implements AutoCloseable {
  public final CounterRecorder counters = new CounterRecorder();
  private final Tracer tracer;

  public CallInstrumentation(HostContext context, String communicator) {
    tracer =
        new Tracer(
            context.settings(), communicator, context.peers().rank(), context.peers().size());
  }

  /** Records a call that has just been given its signature. */
  void onCall(CallBatch batch, Call call, boolean onStream) {
    long bytes = call.longerBytes();
    batch.bytes += bytes;
    counters.count(bytes);
    if (tracer.isOn()) {
      trace(
          call,
          onStream
              ? IssueMode.ENQUEUED
              : batch.work == null ? IssueMode.BLOCKING : IssueMode.SUBMITTED);
    }
  }

  private void trace(Call call, IssueMode mode) {
    Span span = call.span;
    span.method = call.kind.toString();
    span.mode = mode;
    span.signature = call.signature;
    span.number = CallSignature.number(call.signature);
    span.count = call.count;
    span.bytes = call.longerBytes();
    span.peer = call.kind.isTransfer() || call.kind.hasRoot() ? call.peer : -1;
    tracer.begin(span);
  }

  @Override
  public void close() {
    tracer.close();
  }
}
