package io.jccl.peers.state;

import io.jccl.MismatchException;
import io.jccl.call.Call;
import io.jccl.call.CallSignature;
import io.jccl.net.FailureMessage;
import io.jccl.net.Frame;
import io.jccl.os.Errors;
import io.jccl.os.RawMemory;
import io.jccl.wait.WakeupSignal;
import java.io.IOException;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * The shared memory in which one rank publishes its state to its local peers. Only that rank writes
 * here, except for the wake-up signal and the failure flag. Each flag is set by a release store
 * after the data that it announces.
 */
public final class SharedRankState {
  private static final int WAKEUP = 0;
  private static final int PATTERN = 128;
  private static final int FAILED = 136;
  private static final int PARENT_PROGRESS = 144;
  private static final int ABORTED = 152;
  private static final int CLOSING = 160;
  // This starts a cache line apart from FAILED, which peers read in every call.
  private static final int WAITED_MILLIS = 256;
  private static final int FAILURE_FLAG = WAITED_MILLIS + 8;
  private static final int GPU_CALLS = WAITED_MILLIS + 128; // a ring of signature and count
  private static final int GPU_CALLS_KEPT = 64;
  private static final int HISTORY = GPU_CALLS + 16 * GPU_CALLS_KEPT;
  private static final int TRANSFERS = HISTORY + CallHistory.BYTES;
  private static final int STATUS = TRANSFERS + TransferCounts.BYTES;
  private static final int CHAIN = STATUS + VersionedSlot.bytes(RankStatus.MAX_BYTES);
  private static final int FAILURE = CHAIN + VersionedSlot.bytes(WaitChain.MAX_BYTES);
  private static final int STALL = FAILURE + VersionedSlot.bytes(FailureMessage.MAX_BYTES);
  private static final int CONSENSUS = STALL + VersionedSlot.bytes(StallInfo.MAX_BYTES);
  private static final int PAGE = 4096;
  private static final int WORKSPACE =
      Math.ceilDiv(CONSENSUS + VersionedSlot.bytes(ConsensusState.MAX_BYTES), PAGE) * PAGE;

  private final long address;
  private final int rank;
  private final WakeupSignal wakeup;
  private final CallHistory history;
  private final TransferCounts transfers;
  private final VersionedSlot status;
  private final VersionedSlot chain;
  private final VersionedSlot failure;
  private final VersionedSlot stall;
  private final VersionedSlot consensusState;

  public SharedRankState(long address, int rank) {
    this.address = address;
    this.rank = rank;
    wakeup = new WakeupSignal(address + WAKEUP);
    history = new CallHistory(address + HISTORY);
    transfers = new TransferCounts(address + TRANSFERS);
    status = new VersionedSlot(address + STATUS, RankStatus.MAX_BYTES);
    chain = new VersionedSlot(address + CHAIN, WaitChain.MAX_BYTES);
    failure = new VersionedSlot(address + FAILURE, FailureMessage.MAX_BYTES);
    stall = new VersionedSlot(address + STALL, StallInfo.MAX_BYTES);
    consensusState = new VersionedSlot(address + CONSENSUS, ConsensusState.MAX_BYTES);
  }

  public static long bytes(long workspaceBytes) {
    return WORKSPACE + workspaceBytes;
  }

  public WakeupSignal wakeup() {
    return wakeup;
  }

  public CallHistory history() {
    return history;
  }

  public TransferCounts transfers() {
    return transfers;
  }

  /**
   * Returns the address of the workspace after the state, in which direct collectives keep their
   * headers and staging buffers.
   */
  public long workspace() {
    return address + WORKSPACE;
  }

  /** Writes a test pattern by which peers verify that they really share this memory. */
  public void writePattern() {
    RawMemory.setRelease(address + PATTERN, pattern());
  }

  public boolean hasPattern() {
    return RawMemory.getAcquire(address + PATTERN) == pattern();
  }

  private long pattern() {
    return 0x6a63636c_00000000L + rank;
  }

  /** Publishes {@code Peers.parentProgress}. The rank calls this before it shares the state. */
  public void publishParentProgress(long parentProgress) {
    RawMemory.set(address + PARENT_PROGRESS, parentProgress);
  }

  public long parentProgress() {
    return RawMemory.get(address + PARENT_PROGRESS);
  }

  /** Marks the rank as failed. This happens at most once, and is permanent. */
  public void markFailed(FailureMessage message) {
    failure.publish(message.toBytes());
    RawMemory.setRelease(address + FAILED, 1);
  }

  public boolean hasFailed() {
    return RawMemory.getAcquire(address + FAILED) != 0;
  }

  /** Returns the rank's failure, or null if it has not failed. */
  public @Nullable FailureMessage failure() {
    return hasFailed() ? read(failure, FailureMessage::readFrom) : null;
  }

  /**
   * Sets the failure flag and wakes the rank, which then checks its peers before its next call. Any
   * thread or process may call this, after any event that could mean a failure.
   */
  public void raiseFailureFlag() {
    RawMemory.setRelease(address + FAILURE_FLAG, 1);
    WakeupSignal.fence();
    wakeup.signal();
  }

  /** Clears the failure flag, and returns whether it was set. Only the owning rank calls this. */
  public boolean takeFailureFlag() {
    if (RawMemory.getAcquire(address + FAILURE_FLAG) == 0) {
      return false;
    }
    RawMemory.set(address + FAILURE_FLAG, 0);
    WakeupSignal.fence(); // an event that the caller's check misses sets the flag again
    return true;
  }

  public void publishStall(@Nullable StallInfo value) {
    stall.publish(value == null ? new byte[0] : value.toBytes());
  }

  public void publishWaitedMillis(long millis) {
    RawMemory.setRelease(address + WAITED_MILLIS, millis);
  }

  public void publish(WaitChain value) {
    chain.publish(value.toBytes());
  }

  /** Publishes that the rank will make no more calls. */
  public void markClosing() {
    RawMemory.setRelease(address + CLOSING, 1);
  }

  public ProgressReport report() {
    // Read these two first: the rank starts no call while it is blocked or closing.
    StallInfo value = read(stall, StallInfo::readFrom);
    boolean closing = RawMemory.getAcquire(address + CLOSING) != 0;
    return new ProgressReport(
        hasFailed() || hasAborted(),
        closing,
        status().refusals().skipped(),
        history.collectives(),
        transfers.read(),
        history.last(),
        value,
        RawMemory.getAcquire(address + WAITED_MILLIS),
        Objects.requireNonNullElse(read(chain, WaitChain::readFrom), WaitChain.EMPTY));
  }

  public void publish(ConsensusState value) {
    consensusState.publish(value.toBytes());
  }

  public ConsensusState consensusState() {
    return Objects.requireNonNullElse(
        read(consensusState, ConsensusState::readFrom), ConsensusState.INITIAL);
  }

  private <T> @Nullable T read(VersionedSlot slot, Frame.Reader<T> reader) {
    byte[] bytes = slot.read();
    try {
      return bytes.length == 0 ? null : reader.readFrom(Frame.fieldsOf(bytes));
    } catch (IOException e) {
      throw Errors.internal("the memory that rank " + rank + " shares is damaged", e);
    }
  }

  public void publish(RankStatus value) {
    status.publish(value.toBytes());
    RawMemory.setRelease(address + ABORTED, value.aborted() ? 1 : 0);
  }

  public RankStatus status() {
    return Objects.requireNonNullElse(read(status, RankStatus::readFrom), RankStatus.INITIAL);
  }

  /** Returns {@link RankStatus#aborted}, cheaply enough to be checked on every send. */
  public boolean hasAborted() {
    return RawMemory.getAcquire(address + ABORTED) != 0;
  }

  /**
   * Records a call on GPU memory, so that a peer that made the call on host memory can detect the
   * mismatch.
   */
  public void recordGpuCall(Call call) {
    long entry = gpuEntry(call);
    RawMemory.set(entry, 0);
    RawMemory.setRelease(entry + 8, call.count);
    RawMemory.setRelease(entry, call.signature);
  }

  /**
   * Returns the mismatch if this state's rank made a GPU call that has the sequence number of
   * {@code call} but differs from it, or else null.
   */
  public @Nullable MismatchException findGpuMismatch(int caller, Call call) {
    long entry = gpuEntry(call);
    long signature = RawMemory.getAcquire(entry);
    long count = RawMemory.getAcquire(entry + 8);
    boolean differs =
        CallSignature.number(signature) == CallSignature.number(call.signature)
            && (signature != call.signature || count != call.count)
            && signature != 0
            && signature == RawMemory.getAcquire(entry);
    return differs
        ? CallSignature.mismatch(caller, call.signature, call.count, rank, signature, count)
        : null;
  }

  private long gpuEntry(Call call) {
    return address + GPU_CALLS + 16 * (CallSignature.number(call.signature) % GPU_CALLS_KEPT);
  }
}
