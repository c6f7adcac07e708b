package io.jccl.control;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.jccl.MismatchException;
import io.jccl.call.Call;
import io.jccl.call.Signature;
import io.jccl.net.Failure;
import io.jccl.os.Words;
import io.jccl.wait.Bell;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * The memory in which one rank shows its state to the other ranks of its machine. Only that rank
 * writes here, the bell apart. Each flag is a release store that follows what it announces.
 */
public final class Board {
  private static final int BELL = 0;
  private static final int PATTERN = 128;
  private static final int FAILED = 136; // 0, or one more than the number of its sort
  private static final int CULPRIT = 144;
  private static final int REFUSED = 152;
  private static final int CLOSING = 160;
  private static final int STALLED_IN = 168;
  private static final int TEXT_BYTES = 1024; // a length, then UTF-8
  private static final int FAILURE_TEXT = 256;
  private static final int REFUSAL_TEXT = FAILURE_TEXT + TEXT_BYTES;
  private static final int GPU_CALLS = REFUSAL_TEXT + TEXT_BYTES; // a ring of signature and count
  private static final int GPU_CALLS_KEPT = 64;
  private static final int WORKSPACE = 4096;

  private final long address;
  private final int rank;
  private final Bell bell;

  Board(long address, int rank) {
    this.address = address;
    this.rank = rank;
    this.bell = new Bell(address + BELL);
  }

  static long bytes(long workspaceBytes) {
    return WORKSPACE + workspaceBytes;
  }

  public Bell bell() {
    return bell;
  }

  /** The address of the memory that follows the state, in which collectives post their data. */
  public long workspace() {
    return address + WORKSPACE;
  }

  /** Writes a pattern by which peers can tell that they really share this memory. */
  void writePattern() {
    Words.setRelease(address + PATTERN, pattern());
  }

  boolean hasPattern() {
    return Words.getAcquire(address + PATTERN) == pattern();
  }

  private long pattern() {
    return 0x6a63636c_00000000L + rank;
  }

  /** Shows, once and for good, that the rank has failed. */
  void poison(Failure failure) {
    writeText(FAILURE_TEXT, failure.text());
    Words.set(address + CULPRIT, failure.culprit());
    Words.setRelease(address + FAILED, failure.sort().ordinal() + 1L);
  }

  boolean hasFailed() {
    return Words.getAcquire(address + FAILED) != 0;
  }

  /** Null if the rank is well. */
  @Nullable Failure failure() {
    int sort = (int) Words.getAcquire(address + FAILED);
    if (sort == 0) {
      return null;
    }
    int culprit = (int) Words.get(address + CULPRIT);
    return new Failure(Failure.Sort.values()[sort - 1], culprit, readText(FAILURE_TEXT));
  }

  /** Shows a status, but for its count. */
  void show(Status status) {
    if (status.refusal() != 0) {
      writeText(REFUSAL_TEXT, status.reason());
    }
    Words.setRelease(address + STALLED_IN, status.signature());
    Words.setRelease(address + REFUSED, status.refusal());
    Words.setRelease(address + CLOSING, status.closing() ? 1 : 0);
  }

  Status status() {
    long refusal = Words.getAcquire(address + REFUSED);
    boolean closing = Words.getAcquire(address + CLOSING) != 0;
    long signature = Words.getAcquire(address + STALLED_IN);
    return refusal == 0 && !closing && signature == 0
        ? Status.PLAIN
        : new Status(refusal, refusal == 0 ? "" : readText(REFUSAL_TEXT), closing, signature, 0);
  }

  /** Notes a call that goes to the GPU, where a peer that made it on the host would not meet it. */
  public void noteGpuCall(Call call) {
    long entry = gpuEntry(call);
    Words.set(entry + 8, call.count);
    Words.setRelease(entry, call.signature);
  }

  /** The mismatch, if this board's rank went to the GPU where {@code caller} made a host call. */
  @Nullable MismatchException gpuCallAgainst(int caller, Call call) {
    long entry = gpuEntry(call);
    long signature = Words.getAcquire(entry);
    if (signature == 0 || Signature.number(signature) != Signature.number(call.signature)) {
      return null;
    }
    long count = Words.get(entry + 8);
    return Signature.mismatch(caller, call.signature, call.count, rank, signature, count);
  }

  private long gpuEntry(Call call) {
    return address + GPU_CALLS + 16 * (Signature.number(call.signature) % GPU_CALLS_KEPT);
  }

  private void writeText(int at, String text) {
    byte[] bytes = text.getBytes(UTF_8);
    int length = Math.min(bytes.length, TEXT_BYTES - 8);
    MemorySegment.copy(bytes, 0, Words.EVERYTHING, JAVA_BYTE, address + at + 8, length);
    Words.set(address + at, length);
  }

  private String readText(int at) {
    long length = Math.clamp(Words.get(address + at), 0, TEXT_BYTES - 8);
    return new String(Words.EVERYTHING.asSlice(address + at + 8, length).toArray(JAVA_BYTE), UTF_8);
  }
}
