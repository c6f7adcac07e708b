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
 * The memory in which one rank shows its state to the other ranks of its machine. Only that rank
 * writes here, but for the bell and the news flag. Each flag is a release store that follows what
 * it announces.
 */
public final class SharedRankState {
  private static final int BELL = 0;
  private static final int PATTERN = 128;
  private static final int FAILED = 136;
  private static final int LEGACY = 144;
  private static final int ABORTED = 152;
  private static final int CLOSING = 160;
  private static final int WAITED = 256; // apart from FAILED, which peers read in every call
  private static final int NEWS = WAITED + 8;
  private static final int GPU_CALLS = WAITED + 128; // a ring of signature and count
  private static final int GPU_CALLS_KEPT = 64;
  private static final int DIARY = GPU_CALLS + 16 * GPU_CALLS_KEPT;
  private static final int TRANSFERS = DIARY + CallHistory.BYTES;
  private static final int STATUS = TRANSFERS + TransferCounts.BYTES;
  private static final int CHAIN = STATUS + VersionedSlot.bytes(RankStatus.MOST_BYTES);
  private static final int FAILURE = CHAIN + VersionedSlot.bytes(WaitChain.MOST_BYTES);
  private static final int WAIT = FAILURE + VersionedSlot.bytes(FailureMessage.MOST_BYTES);
  private static final int BALLOT = WAIT + VersionedSlot.bytes(StallInfo.MOST_BYTES);
  private static final int PAGE = 4096;
  private static final int WORKSPACE =
      Math.ceilDiv(BALLOT + VersionedSlot.bytes(ConsensusState.MOST_BYTES), PAGE) * PAGE;

  private final long address;
  private final int rank;
  private final WakeupSignal wakeup;
  private final CallHistory history;
  private final TransferCounts transfers;
  private final VersionedSlot status;
  private final VersionedSlot chain;
  private final VersionedSlot failure;
  private final VersionedSlot wait;
  private final VersionedSlot ballot;

  public SharedRankState(long address, int rank) {
    this.address = address;
    this.rank = rank;
    wakeup = new WakeupSignal(address + BELL);
    history = new CallHistory(address + DIARY);
    transfers = new TransferCounts(address + TRANSFERS);
    status = new VersionedSlot(address + STATUS, RankStatus.MOST_BYTES);
    chain = new VersionedSlot(address + CHAIN, WaitChain.MOST_BYTES);
    failure = new VersionedSlot(address + FAILURE, FailureMessage.MOST_BYTES);
    wait = new VersionedSlot(address + WAIT, StallInfo.MOST_BYTES);
    ballot = new VersionedSlot(address + BALLOT, ConsensusState.MOST_BYTES);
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

  /** The address of the memory that follows the state, in which collectives post their data. */
  public long workspace() {
    return address + WORKSPACE;
  }

  /** Writes a pattern by which peers can tell that they really share this memory. */
  public void writePattern() {
    RawMemory.setRelease(address + PATTERN, pattern());
  }

  public boolean hasPattern() {
    return RawMemory.getAcquire(address + PATTERN) == pattern();
  }

  private long pattern() {
    return 0x6a63636c_00000000L + rank;
  }

  /** Shows {@code Peers#legacy}, before the board is shared. */
  public void showLegacy(long legacy) {
    RawMemory.set(address + LEGACY, legacy);
  }

  public long legacy() {
    return RawMemory.get(address + LEGACY);
  }

  /** Shows, once and for good, that the rank has failed. */
  public void poison(FailureMessage why) {
    failure.show(why.toBytes());
    RawMemory.setRelease(address + FAILED, 1);
  }

  public boolean hasFailed() {
    return RawMemory.getAcquire(address + FAILED) != 0;
  }

  /** Null if the rank is well. */
  public @Nullable FailureMessage failure() {
    return hasFailed() ? read(failure, FailureMessage::readFrom) : null;
  }

  /** Has the board's rank look at its peers before its next call, and wakes it. Anyone may. */
  public void signalNews() {
    RawMemory.setRelease(address + NEWS, 1);
    WakeupSignal.fence();
    wakeup.ring();
  }

  /** Whether news has been signalled since the board's rank last asked. */
  public boolean takeNews() {
    if (RawMemory.getAcquire(address + NEWS) == 0) {
      return false;
    }
    RawMemory.set(address + NEWS, 0);
    WakeupSignal.fence(); // news that the following look misses sets the flag again
    return true;
  }

  public void showWait(@Nullable StallInfo shown) {
    wait.show(shown == null ? new byte[0] : shown.toBytes());
  }

  public void showWaited(long millis) {
    RawMemory.setRelease(address + WAITED, millis);
  }

  public void show(WaitChain shown) {
    chain.show(shown.toBytes());
  }

  /** Shows that the rank makes no more calls. */
  public void showClosing() {
    RawMemory.setRelease(address + CLOSING, 1);
  }

  public ProgressReport report() {
    // These two are read first: the rank makes no call while it is blocked or closing.
    StallInfo shown = read(wait, StallInfo::readFrom);
    boolean closing = RawMemory.getAcquire(address + CLOSING) != 0;
    return new ProgressReport(
        hasFailed() || hasAborted(),
        closing,
        status().refusals().skipped(),
        history.collectives(),
        transfers.read(),
        history.last(),
        shown,
        RawMemory.getAcquire(address + WAITED),
        Objects.requireNonNullElse(read(chain, WaitChain::readFrom), WaitChain.EMPTY));
  }

  public void show(ConsensusState shown) {
    ballot.show(shown.toBytes());
  }

  public ConsensusState ballot() {
    return Objects.requireNonNullElse(read(ballot, ConsensusState::readFrom), ConsensusState.BLANK);
  }

  private <T> @Nullable T read(VersionedSlot slot, Frame.Reader<T> reader) {
    byte[] bytes = slot.read();
    try {
      return bytes.length == 0 ? null : reader.readFrom(Frame.fieldsOf(bytes));
    } catch (IOException e) {
      throw Errors.internal("the memory that rank " + rank + " shares is damaged", e);
    }
  }

  public void show(RankStatus shown) {
    status.show(shown.toBytes());
    RawMemory.setRelease(address + ABORTED, shown.aborted() ? 1 : 0);
  }

  public RankStatus status() {
    return Objects.requireNonNullElse(read(status, RankStatus::readFrom), RankStatus.PLAIN);
  }

  /** The same as {@link RankStatus#aborted}, but cheap enough for every send. */
  public boolean hasAborted() {
    return RawMemory.getAcquire(address + ABORTED) != 0;
  }

  /** Notes a call that goes to the GPU, where a peer that made it on the host would not meet it. */
  public void noteGpuCall(Call call) {
    long entry = gpuEntry(call);
    RawMemory.set(entry, 0);
    RawMemory.setRelease(entry + 8, call.count);
    RawMemory.setRelease(entry, call.signature);
  }

  /** The mismatch, if this board's rank went to the GPU with another call than {@code caller}. */
  public @Nullable MismatchException gpuCallAgainst(int caller, Call call) {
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
