package io.jccl.cuda;

import static io.jccl.cuda.abi.CallInfo.CAPTURED;

import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.cuda.abi.DirectCall;
import io.jccl.cuda.launch.DirectLauncher;
import io.jccl.cuda.launch.ProgramLauncher;
import io.jccl.cuda.launch.TransferLauncher;
import io.jccl.health.FailureDetector;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Decides how each of a rank's collectives is launched: together with its peers' calls by the
 * {@link FusedLauncher}, as a direct kernel of its own, as transfers, or as a program.
 *
 * <p>The rank's own thread launches a call only after the fused launcher has launched all of the
 * rank's earlier calls, so the two never launch at the same time.
 */
final class CollectiveQueue {
  /** CUDA's queue takes about 1,000 entries, and a direct call may make several. */
  private static final int MAX_CALLS_IN_FLIGHT = 256;

  /** Takes the place of a stream's id for fused launches. */
  private static final long FUSED_STREAM_ID = -1;

  /** This rank's index in its {@link InProcessGpuGroup}. */
  final int groupIndex;

  final OrderedCallQueue callQueue;
  final FailureDetector failureDetector;

  private final GpuScheduler scheduler;
  private final FusedLauncher fusedLauncher;
  private final DirectLauncher directLauncher;
  private final ProgramLauncher programLauncher;
  private final TransferLauncher transferLauncher;
  private final long ownStream;
  private final DirectCall direct = new DirectCall();

  CollectiveQueue(
      GpuScheduler scheduler,
      int groupIndex,
      DirectLauncher directLauncher,
      ProgramLauncher programLauncher,
      TransferLauncher transferLauncher,
      long ownStream) {
    this.transferLauncher = transferLauncher;
    this.scheduler = scheduler;
    this.groupIndex = groupIndex;
    this.directLauncher = directLauncher;
    this.programLauncher = programLauncher;
    this.ownStream = ownStream;
    callQueue = scheduler.queues.getFirst();
    failureDetector = scheduler.failureDetector;
    fusedLauncher = scheduler.gpuGroup.fusedLauncher;
  }

  /**
   * Enqueues collectives. If an {@linkplain GpuStream exposed stream} is given, they are on it when
   * this method returns.
   */
  void enqueue(List<Call> calls, @Nullable GpuStream exposed) {
    int first = 0;
    while (exposed == null && first < calls.size() && offerToFusedLauncher(calls.get(first))) {
      first++;
    }
    if (first == calls.size()) {
      return;
    }
    long last = prepareSeparateLaunch(calls);
    long stream = exposed == null ? ownStream : exposed.peekHandle();
    if (exposed != null) {
      callQueue.recordUse(exposed, last);
    }
    callQueue.switchStream(exposed == null ? -ownStream : exposed.id(), stream);
    for (int i = first; i < calls.size(); i++) {
      add(calls.get(i), callQueue.enqueue(calls.get(i)), stream);
    }
    directLauncher.flush(stream);
    callQueue.recordLaunch(last);
  }

  /**
   * Records calls in the graph that a stream is capturing. Their kernels do not report completion
   * to the host.
   */
  void capture(List<Call> calls, long stream) {
    if (!calls.isEmpty()) {
      prepareSeparateLaunch(calls);
      calls.forEach(call -> add(call, CAPTURED, stream));
      directLauncher.flush(stream);
    }
  }

  private boolean offerToFusedLauncher(Call call) {
    if (!scheduler.connections.isDirect(call)
        || NcclInterop.isInMemory(call.scalar)
        || !fusedLauncher.accepts(this, callQueue.sequenceOf(call))) {
      return false;
    }
    fusedLauncher.enqueue(this, call, callQueue.enqueue(call));
    return true;
  }

  /**
   * Makes all ranks launch these calls separately, and waits until this rank's earlier calls are
   * launched. Returns the sequence number of the last call.
   */
  private long prepareSeparateLaunch(List<Call> calls) {
    long last = callQueue.sequenceOf(calls.getLast());
    fusedLauncher.separateThrough(last);
    if (!callQueue.awaitLaunch(callQueue.enqueued())) {
      failureDetector.check();
    }
    return last;
  }

  /** Launches a call. Consecutive direct collectives wait for a flush, and share a launch. */
  private void add(Call call, long sequence, long stream) {
    if (scheduler.connections.isDirect(call)) {
      directLauncher.prepare(call, sequence, direct);
      directLauncher.add(direct, stream);
      return;
    }
    directLauncher.flush(stream);
    if (call.kind == CallKind.ALL_TO_ALL_UNEVEN) {
      transferLauncher.launchUneven(call, sequence, stream);
    } else {
      programLauncher.launch(call, sequence, stream);
    }
  }

  /** Describes a call that the fused launcher takes over. */
  void prepare(Call call, long sequence, DirectCall pending) {
    directLauncher.prepare(call, sequence, pending);
  }

  /** Whether CUDA's queue has room, so that a launch on this rank's own stream would not block. */
  boolean hasRoom() {
    return callQueue.launched() - callQueue.status.finished() < MAX_CALLS_IN_FLIGHT;
  }

  /** Launches this rank's part of a call on its own stream. The fused launcher calls this. */
  void launchNow(DirectCall call) {
    callQueue.switchStream(-ownStream, ownStream);
    directLauncher.add(call, ownStream);
    directLauncher.flush(ownStream);
    callQueue.recordLaunch(call.info.sequence);
  }

  /** Launches one kernel for all ranks on this rank's own stream. The fused launcher calls this. */
  void launchFused(DirectCall[] callsByRank, CollectiveQueue[] all) {
    for (CollectiveQueue queue : all) {
      queue.callQueue.switchStream(FUSED_STREAM_ID, ownStream);
    }
    directLauncher.launchFused(callsByRank, ownStream);
    for (CollectiveQueue queue : all) {
      queue.callQueue.recordLaunch(callsByRank[0].info.sequence);
    }
  }

  /** Makes later work on a stream wait for a call that was not launched on that stream. */
  void makeStreamWait(long sequence, GpuStream stream) {
    fusedLauncher.separateThrough(sequence);
    callQueue.recordUse(stream, sequence);
    callQueue.awaitLaunch(sequence);
    if (!callQueue.hasSucceeded(sequence)) {
      scheduler.guards.launch(callQueue, sequence, stream.peekHandle());
    }
  }
}
