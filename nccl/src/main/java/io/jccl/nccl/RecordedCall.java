package io.jccl.nccl;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.ReduceOp;
import io.jccl.call.CallKind;
import org.jspecify.annotations.Nullable;

/**
 * One call that a group has deferred. It holds only the buffers that its kind uses on this rank.
 */
final class RecordedCall {
  private CallKind kind = CallKind.BARRIER;
  private @Nullable Buffer send;
  private @Nullable Buffer recv;
  private ReduceOp op = ReduceOp.SUM;
  private int peer;

  void set(CallKind kind, @Nullable Buffer send, @Nullable Buffer recv, ReduceOp op, int peer) {
    this.kind = kind;
    this.send = send;
    this.recv = recv;
    this.op = op;
    this.peer = peer;
  }

  void refuse(NcclComm comm, Throwable reason) {
    comm.refuse(kind, peer, reason);
  }

  @SuppressWarnings("NullAway") // the kind determines which buffers are non-null
  void issue(Collectives target) {
    switch (kind) {
      case ALL_REDUCE -> target.allReduce(send, recv, op);
      case REDUCE -> target.reduce(send, recv, op, peer);
      case REDUCE_SCATTER -> target.reduceScatter(send, recv, op);
      case BROADCAST -> target.broadcast(send, recv, peer);
      case ALL_GATHER -> target.allGather(send, recv);
      case ALL_TO_ALL -> target.allToAll(send, recv);
      case GATHER -> target.gather(send, recv, peer);
      case SCATTER -> target.scatter(send, recv, peer);
      case SEND -> target.send(send, peer);
      case RECV -> target.recv(recv, peer);
      case BARRIER, ALL_TO_ALL_UNEVEN -> throw new AssertionError("NCCL has no " + kind);
    }
  }
}
