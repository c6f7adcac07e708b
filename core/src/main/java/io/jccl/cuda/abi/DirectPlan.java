package io.jccl.cuda.abi;

import static io.jccl.cuda.abi.Structs.DIRECT_PLAN;

import io.jccl.call.CallKind;

/**
 * How a direct collective runs, which is the same on all ranks. {@code direct_call.cuh} explains
 * the fields. Instances are reused.
 */
public final class DirectPlan {
  private static final int PIECE_BYTES = DIRECT_PLAN.offset("pieceBytes");
  private static final int TILE_BYTES = DIRECT_PLAN.offset("tileBytes");
  private static final int SEND_STRIDE = DIRECT_PLAN.offset("sendStride");
  private static final int RECV_STRIDE = DIRECT_PLAN.offset("recvStride");
  private static final int SOURCES = DIRECT_PLAN.offset("sources");
  private static final int TARGETS = DIRECT_PLAN.offset("targets");
  private static final int WORKERS = DIRECT_PLAN.offset("workers");
  private static final int IDLE_RANK = DIRECT_PLAN.offset("idleRank");
  private static final int TILE_RECIPROCAL = DIRECT_PLAN.offset("tileReciprocal");
  private static final int CHANNELS = DIRECT_PLAN.offset("channels");
  private static final int FLAGS = DIRECT_PLAN.offset("flags");

  // The call that was planned last. A call that repeats it needs no new plan.
  public CallKind kind = CallKind.BARRIER;
  public long bytes = -1;
  public int root;

  public long pieceBytes;
  public long tileBytes;
  public long sendStride;
  public long recvStride;

  /** Sets of ranks, with a bit for each. */
  public int sources;

  public int targets;
  public int workers;
  public int idleRank;
  public int tileReciprocal;
  public int channels;
  public boolean isLowLatency;
  public boolean gathers;
  public boolean hasTwoRounds;
  public boolean sharesBuffer;

  public boolean isFor(CallKind otherKind, long otherBytes, int otherRoot) {
    return kind == otherKind && bytes == otherBytes && root == otherRoot;
  }

  /** Whether, with zero-copy, peers read a rank's input. */
  public boolean exposesInputOf(int rank) {
    return !gathers && (sources >> rank & 1) != 0 && workers != 1 << rank;
  }

  /** Whether, with zero-copy, peers write to a rank's output. */
  public boolean exposesOutputOf(int rank) {
    return (gathers ? sources != 1 << rank : sharesBuffer && workers != 1 << rank)
        && (targets >> rank & 1) != 0;
  }

  void writeTo(StructWriter to, int at) {
    to.putLong(at + PIECE_BYTES, pieceBytes);
    to.putLong(at + TILE_BYTES, tileBytes);
    to.putLong(at + SEND_STRIDE, sendStride);
    to.putLong(at + RECV_STRIDE, recvStride);
    to.putInt(at + SOURCES, sources);
    to.putInt(at + TARGETS, targets);
    to.putInt(at + WORKERS, workers);
    to.putInt(at + IDLE_RANK, idleRank);
    to.putInt(at + TILE_RECIPROCAL, tileReciprocal);
    to.putInt(at + CHANNELS, channels);
    to.putInt(
        at + FLAGS,
        CallFlag.LOW_LATENCY.bitIf(isLowLatency)
            | CallFlag.GATHERS.bitIf(gathers)
            | CallFlag.TWO_ROUNDS.bitIf(hasTwoRounds)
            | CallFlag.SHARES_BUFFER.bitIf(sharesBuffer));
  }
}
