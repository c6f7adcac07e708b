package io.jccl.engine;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.ReduceOp;
import io.jccl.call.CallKind;
import io.jccl.call.Timeout;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Checks calls and adds them to a batch. A call that throws is recorded in the batch as refused.
 */
public final class BatchRecorder {
  private final ArgumentChecker checker;
  private final Consumer<Throwable> refuseUnknown;
  private final GroupCalls defaultCalls;
  private @Nullable CallBatch batch;
  private @Nullable Thread thread;

  /**
   * Creates a recorder. {@code refuseUnknown} receives the exception when a group's argument is
   * used outside the group's function.
   */
  public BatchRecorder(
      ArgumentChecker checker, Timeout defaultTimeout, Consumer<Throwable> refuseUnknown) {
    this.checker = checker;
    this.refuseUnknown = refuseUnknown;
    this.defaultCalls = new GroupCalls(defaultTimeout);
  }

  public void add(
      CallBatch target,
      Timeout timeout,
      CallKind kind,
      @Nullable Buffer send,
      @Nullable Buffer recv,
      ReduceOp op,
      int peer) {
    try {
      checker.fill(target.nextCall(), kind, send, recv, op, peer);
      target.commit(timeout);
    } catch (Throwable e) {
      target.refuse(new RefusedCall(kind, peer, e));
      throw e;
    }
  }

  public void addUneven(CallBatch target, Timeout timeout, List<Buffer> send, List<Buffer> recv) {
    try {
      checker.fillUneven(target.nextCall(), send, recv);
      target.commit(timeout);
    } catch (Throwable e) {
      target.refuse(new RefusedCall(CallKind.ALL_TO_ALL_UNEVEN, 0, e));
      throw e;
    }
  }

  /**
   * Records the calls that the user's function makes. If the function throws, all of its calls are
   * refused.
   */
  public void addGroup(CallBatch target, Timeout timeout, Consumer<Collectives> calls) {
    batch = target;
    thread = Thread.currentThread();
    try {
      defaultCalls.viewWith(timeout).group(calls);
    } finally {
      batch = null;
      thread = null;
    }
  }

  private boolean isRecording() {
    return Thread.currentThread().equals(thread);
  }

  private CallBatch currentBatch() {
    CallBatch current = batch;
    if (current == null || !isRecording()) {
      IllegalStateException reason =
          new IllegalStateException(
              "the argument of a group's function is only valid inside the function, on its"
                  + " thread");
      refuseUnknown.accept(reason);
      throw reason;
    }
    return current;
  }

  /** The argument that is passed to a group's function. */
  private final class GroupCalls extends AbstractCollectives {
    GroupCalls(Timeout timeout) {
      super(timeout);
    }

    @Override
    protected Collectives viewWith(Timeout other) {
      return other.equals(timeout) ? this : new GroupCalls(other);
    }

    @Override
    protected void refuseUnknown(Throwable reason) {
      currentBatch().refuse(RefusedCall.unknown(reason));
    }

    @Override
    protected void makeCall(
        CallKind kind, @Nullable Buffer send, @Nullable Buffer recv, ReduceOp op, int peer) {
      add(currentBatch(), timeout, kind, send, recv, op, peer);
    }

    @Override
    public void allToAll(List<Buffer> send, List<Buffer> recv) {
      addUneven(currentBatch(), timeout, send, recv);
    }

    @Override
    public void group(Consumer<Collectives> calls) {
      CallBatch current = currentBatch();
      int before = current.size();
      try {
        if (calls == null) {
          throw new IllegalArgumentException(
              "calls is null; expected a function that makes the calls");
        }
        calls.accept(this);
      } catch (Throwable e) {
        current.refuseFrom(before, e);
        // The function may have had more calls to make.
        current.refuse(RefusedCall.unknown(e));
        throw e;
      }
    }
  }
}
