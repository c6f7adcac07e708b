package io.jccl.engine;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.ReduceOp;
import io.jccl.call.Kind;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** What a group's function is handed: it checks calls and adds them to a batch. */
final class Recorder extends Front {
  private final Arguments arguments;
  private @Nullable Batch batch;
  private @Nullable Thread thread;

  Recorder(Arguments arguments) {
    this.arguments = arguments;
  }

  /** Runs the user's function. If that throws, the batch is left as it was. */
  void record(Batch into, Consumer<Collectives> calls) {
    batch = into;
    thread = Thread.currentThread();
    try {
      group(calls);
    } finally {
      batch = null;
      thread = null;
    }
  }

  @Override
  void make(Kind kind, @Nullable Buffer send, @Nullable Buffer recv, ReduceOp op, int peer) {
    Batch open = open();
    arguments.fill(open.blank(), kind, send, recv, op, peer);
    open.keep();
  }

  @Override
  public void allToAll(List<Buffer> send, List<Buffer> recv) {
    Batch open = open();
    arguments.fillUneven(open.blank(), send, recv);
    open.keep();
  }

  @Override
  public void group(Consumer<Collectives> calls) {
    Batch open = open();
    if (calls == null) {
      throw new IllegalArgumentException("calls is null; expected a function that makes the calls");
    }
    int before = open.size();
    try {
      calls.accept(this);
    } catch (Throwable e) {
      open.truncate(before);
      throw e;
    }
  }

  private Batch open() {
    Batch open = batch;
    if (open == null || !Thread.currentThread().equals(thread)) {
      throw new IllegalStateException(
          "the argument of a group's function only works while that runs, and on its thread");
    }
    return open;
  }
}
