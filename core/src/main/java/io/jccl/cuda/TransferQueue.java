package io.jccl.cuda;

import static io.jccl.cuda.abi.CallInfo.CAPTURED;

import io.jccl.call.Call;
import io.jccl.cuda.launch.TransferLauncher;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Chooses streams for a rank's sends and receives, and launches them. Transfers of different call
 * queues must never wait behind each other unless the user has ordered them so, because a peer may
 * be waiting for either. Only the rank's calling thread uses this class.
 */
final class TransferQueue implements AutoCloseable {
  /** A stream that the rank owns, and the calls that may still be on it. */
  private static final class TransferStream {
    final long stream;
    final LastSequenceMap<OrderedCallQueue> calls = new LastSequenceMap<>();

    TransferStream(long stream) {
      this.stream = stream;
    }

    /** Whether the stream has no unfinished calls, except those of the queue {@code own}. */
    boolean isClearFor(@Nullable OrderedCallQueue own) {
      return calls.allMatch(own, (callQueue, sequence) -> callQueue.status.finished() >= sequence);
    }
  }

  private final GpuScheduler scheduler;
  private final TransferLauncher launcher;
  private final ReplayOrder replayOrder;
  private final List<TransferStream> transferStreams = new ArrayList<>();
  private final List<Call> idleCalls = new ArrayList<>();
  private final List<Call> blockedCalls = new ArrayList<>();
  private final List<Call> single = new ArrayList<>();

  TransferQueue(GpuScheduler scheduler, TransferLauncher launcher, ReplayOrder replayOrder) {
    this.replayOrder = replayOrder;
    this.scheduler = scheduler;
    this.launcher = launcher;
  }

  /**
   * Launches transfers on the rank's own streams. The calls of idle queues share one launch. Any
   * other call has to wait for an earlier one, so it is launched alone.
   */
  void enqueueOnOwnStreams(List<Call> calls) {
    idleCalls.clear();
    blockedCalls.clear();
    for (int i = 0; i < calls.size(); i++) {
      OrderedCallQueue callQueue = scheduler.queueOf(calls.get(i));
      // A queue may become idle meanwhile, but its calls must keep their order.
      (callQueue.isBusy() || hasBlockedCall(callQueue) ? blockedCalls : idleCalls)
          .add(calls.get(i));
    }
    launchOnOwnStream(idleCalls, null);
    for (int i = 0; i < blockedCalls.size(); i++) {
      single.clear();
      single.add(blockedCalls.get(i));
      launchOnOwnStream(single, scheduler.queueOf(blockedCalls.get(i)));
    }
  }

  private boolean hasBlockedCall(OrderedCallQueue callQueue) {
    for (int i = blockedCalls.size() - 1; i >= 0; i--) {
      if (scheduler.queueOf(blockedCalls.get(i)).equals(callQueue)) {
        return true;
      }
    }
    return false;
  }

  private void launchOnOwnStream(List<Call> calls, @Nullable OrderedCallQueue busy) {
    if (calls.isEmpty()) {
      return;
    }
    TransferStream transferStream = streamFor(busy);
    launch(calls, -transferStream.stream, transferStream.stream);
    for (int i = 0; i < calls.size(); i++) {
      OrderedCallQueue callQueue = scheduler.queueOf(calls.get(i));
      transferStream.calls.put(callQueue, callQueue.enqueued());
    }
  }

  /**
   * Returns a stream with no calls of other queues. A busy queue keeps its stream, if it is alone
   * on it.
   */
  private TransferStream streamFor(@Nullable OrderedCallQueue busy) {
    TransferStream clear = null;
    for (int i = transferStreams.size() - 1; i >= 0; i--) {
      TransferStream transferStream = transferStreams.get(i);
      if (transferStream.isClearFor(busy)) {
        if (busy != null && transferStream.calls.get(busy) == busy.launched()) {
          return transferStream;
        }
        clear = transferStream;
      }
    }
    if (clear == null) {
      clear = new TransferStream(scheduler.device.spareStreams.take());
      transferStreams.add(clear);
    }
    return clear;
  }

  /** Launches all calls together, on a user's stream or on a side stream forked from it. */
  void enqueue(List<Call> calls, GpuStream stream, long handle) {
    launch(calls, stream.id(), handle);
    for (int i = 0; i < calls.size(); i++) {
      OrderedCallQueue callQueue = scheduler.queueOf(calls.get(i));
      callQueue.recordUse(stream, callQueue.enqueued());
    }
  }

  /** Records calls in the graph that a stream is capturing. */
  void capture(List<Call> calls, long stream) {
    calls.forEach(call -> launcher.add(call, CAPTURED, scheduler.queueOf(call).index));
    launcher.launch(stream);
  }

  private void launch(List<Call> calls, long streamId, long stream) {
    replayOrder.beforeLaunch(calls, stream);
    for (int i = 0; i < calls.size(); i++) {
      Call call = calls.get(i);
      OrderedCallQueue callQueue = scheduler.queueOf(call);
      callQueue.switchStream(streamId, stream);
      launcher.add(call, callQueue.enqueue(call), callQueue.index);
    }
    launcher.launch(stream);
    for (int i = 0; i < calls.size(); i++) {
      OrderedCallQueue callQueue = scheduler.queueOf(calls.get(i));
      callQueue.recordLaunch(callQueue.enqueued());
    }
    replayOrder.afterLaunch(calls, stream);
  }

  @Override
  public void close() {
    transferStreams.forEach(
        transferStream -> scheduler.device.destroyStream(transferStream.stream));
  }
}
