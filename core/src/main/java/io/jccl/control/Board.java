package io.jccl.control;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.jccl.JcclException;
import io.jccl.JcclTimeoutException;
import io.jccl.MismatchException;
import io.jccl.RankFailedException;
import io.jccl.call.Call;
import io.jccl.call.Signature;
import io.jccl.os.Words;
import io.jccl.wait.Bell;
import java.lang.foreign.MemorySegment;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The memory in which one rank shows its state to the other ranks of its machine. Only that rank
 * writes here, the bell apart. Each flag is a release store that follows what it announces.
 */
public final class Board {
  private static final int BELL = 0;
  private static final int PATTERN = 128;
  private static final int FAILED = 136; // 0, or one of the three sorts below
  private static final int CULPRIT = 144;
  private static final int REFUSED = 152;
  private static final int TEXT_BYTES = 1024; // a length, then UTF-8
  private static final int FAILURE_TEXT = 256;
  private static final int REFUSAL_TEXT = FAILURE_TEXT + TEXT_BYTES;
  private static final int GPU_CALLS = REFUSAL_TEXT + TEXT_BYTES; // a ring of signature and count
  private static final int GPU_CALLS_KEPT = 64;
  private static final int WORKSPACE = 4096;

  private static final long MISMATCH = 1;
  private static final long TIMEOUT = 2;
  private static final long RANK_FAILED = 3;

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

  /** Shows, once and for good, that the rank has failed, in the words in which peers report it. */
  void poison(JcclException failure) {
    boolean passedOn = failure instanceof RankFailedException other && !other.ranks().isEmpty();
    long sort =
        switch (failure) {
          case MismatchException _ -> MISMATCH;
          case JcclTimeoutException _ -> TIMEOUT;
          default -> RANK_FAILED;
        };
    String text = String.valueOf(failure.getMessage());
    boolean own = sort == RANK_FAILED && !passedOn;
    writeText(FAILURE_TEXT, own ? "rank " + rank + " failed: " + text : text);
    Words.set(address + CULPRIT, passedOn ? ((RankFailedException) failure).ranks().get(0) : rank);
    Words.setRelease(address + FAILED, sort);
  }

  boolean hasFailed() {
    return Words.getAcquire(address + FAILED) != 0;
  }

  /** The rank's failure as its peers throw it, or null if it is well. */
  @Nullable JcclException failure() {
    long sort = Words.getAcquire(address + FAILED);
    if (sort == 0) {
      return null;
    }
    String text = readText(FAILURE_TEXT);
    if (sort == RANK_FAILED) {
      return new RankFailedException(List.of((int) Words.get(address + CULPRIT)), text);
    }
    return sort == MISMATCH ? new MismatchException(text) : new JcclTimeoutException(text);
  }

  /** Shows why the rank's latest call was refused; null once a later one has gone through. */
  void showRefusal(@Nullable String reason) {
    if (reason != null) {
      writeText(REFUSAL_TEXT, reason);
    }
    Words.setRelease(address + REFUSED, reason == null ? 0 : 1);
  }

  boolean hasRefusal() {
    return Words.getAcquire(address + REFUSED) != 0;
  }

  String refusal() {
    return readText(REFUSAL_TEXT);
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
