package io.jccl.engine;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.ReduceOp;
import io.jccl.call.CallKind;
import io.jccl.call.Timeout;
import java.time.Duration;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Routes the API's calls into one method, which subclasses implement by running, recording or
 * enqueuing the call.
 */
public abstract class AbstractCollectives implements Collectives {
  /** The time-out of all calls that are made through this object. */
  protected final Timeout timeout;

  protected AbstractCollectives(Timeout timeout) {
    this.timeout = timeout;
  }

  /** Returns a view of the same calls with another time-out. */
  protected abstract Collectives viewWith(Timeout timeout);

  @Override
  public final Collectives withTimeout(Duration limit) {
    if (limit == null || !limit.isPositive()) {
      IllegalArgumentException reason =
          new IllegalArgumentException("timeout is " + limit + "; expected a positive duration");
      refuseUnknown(reason);
      throw reason;
    }
    Timeout timeout = Timeout.of(limit);
    return viewWith(timeout.isLimited() ? timeout : Timeout.UNLIMITED);
  }

  @Override
  public final Collectives withoutTimeout() {
    return viewWith(Timeout.UNLIMITED);
  }

  /**
   * Records a refused call of unknown kind: an exception has kept the caller from making its call.
   */
  protected abstract void refuseUnknown(Throwable reason);

  /**
   * Makes a call. If the call has no root or peer, {@code peer} is 0. If it reduces nothing, {@code
   * op} is {@code SUM}.
   */
  protected abstract void makeCall(
      CallKind kind, @Nullable Buffer send, @Nullable Buffer recv, ReduceOp op, int peer);

  @Override
  public final void allReduce(Buffer send, Buffer recv, ReduceOp op) {
    makeCall(CallKind.ALL_REDUCE, send, recv, op, 0);
  }

  @Override
  public final void reduce(Buffer send, @Nullable Buffer recv, ReduceOp op, int root) {
    makeCall(CallKind.REDUCE, send, recv, op, root);
  }

  @Override
  public final void reduceScatter(Buffer send, Buffer recv, ReduceOp op) {
    makeCall(CallKind.REDUCE_SCATTER, send, recv, op, 0);
  }

  @Override
  public final void broadcast(@Nullable Buffer send, Buffer recv, int root) {
    makeCall(CallKind.BROADCAST, send, recv, ReduceOp.SUM, root);
  }

  @Override
  public final void allGather(Buffer send, Buffer recv) {
    makeCall(CallKind.ALL_GATHER, send, recv, ReduceOp.SUM, 0);
  }

  @Override
  public final void allToAll(Buffer send, Buffer recv) {
    makeCall(CallKind.ALL_TO_ALL, send, recv, ReduceOp.SUM, 0);
  }

  @Override
  public void allToAll(List<Buffer> send, List<Buffer> recv) {
    group(calls -> calls.allToAll(send, recv));
  }

  @Override
  public final void gather(Buffer send, @Nullable Buffer recv, int root) {
    makeCall(CallKind.GATHER, send, recv, ReduceOp.SUM, root);
  }

  @Override
  public final void scatter(@Nullable Buffer send, Buffer recv, int root) {
    makeCall(CallKind.SCATTER, send, recv, ReduceOp.SUM, root);
  }

  @Override
  public final void barrier() {
    makeCall(CallKind.BARRIER, null, null, ReduceOp.SUM, 0);
  }

  @Override
  public final void send(Buffer data, int peer) {
    makeCall(CallKind.SEND, data, null, ReduceOp.SUM, peer);
  }

  @Override
  public final void recv(Buffer data, int peer) {
    makeCall(CallKind.RECV, null, data, ReduceOp.SUM, peer);
  }
}
