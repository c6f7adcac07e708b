package io.jccl.cuda.abi;

import static io.jccl.cuda.abi.Structs.TRANSFER;

/**
 * One send or receive, as the kernels take it. {@code transfers.cuh} explains the fields. Instances
 * are reused.
 */
public final class TransferArgs {
  private static final int CALL = TRANSFER.offset("call");
  private static final int EXPECTED_SIGNATURE = TRANSFER.offset("expectedSignature");
  private static final int BUFFER = TRANSFER.offset("buffer");
  private static final int HANDLE = TRANSFER.offset("handle");
  private static final int ENDPOINT = TRANSFER.offset("endpoint");
  private static final int BEGIN = TRANSFER.offset("begin");
  private static final int END = TRANSFER.offset("end");
  private static final int CHUNK_BYTES = TRANSFER.offset("chunkBytes");
  private static final int BLOCKS = TRANSFER.offset("blocks");
  private static final int CALL_BLOCKS = TRANSFER.offset("callBlocks");
  private static final int NEXT = TRANSFER.offset("next");

  public final CallInfo call = new CallInfo();
  public long expectedSignature;
  public long buffer;
  public long handle;
  public long begin;
  public long end;
  public int chunkBytes;
  public int blocks;
  public int callBlocks;
  public int next;
  public int peer;

  /** The endpoint's {@linkplain FifoEndpoint#index index}. */
  public int endpoint;

  /** The endpoint's address in GPU memory. */
  public long endpointAddress;

  public boolean sends() {
    return FifoEndpoint.sends(endpoint);
  }

  public boolean isLowLatency() {
    return (call.flags & CallFlag.LOW_LATENCY.bit) != 0;
  }

  /** Returns how many messages the transfer takes if it is staged. */
  public long chunks() {
    return Math.max(1, Math.ceilDiv(call.bytes, chunkBytes));
  }

  public void writeTo(StructWriter to, int at) {
    call.writeTo(to, at + CALL);
    to.putLong(at + EXPECTED_SIGNATURE, expectedSignature);
    to.putLong(at + BUFFER, buffer);
    to.putLong(at + HANDLE, handle);
    to.putLong(at + ENDPOINT, endpointAddress);
    to.putLong(at + BEGIN, begin);
    to.putLong(at + END, end);
    to.putInt(at + CHUNK_BYTES, chunkBytes);
    to.putInt(at + BLOCKS, blocks);
    to.putInt(at + CALL_BLOCKS, callBlocks);
    to.putInt(at + NEXT, next);
  }
}
