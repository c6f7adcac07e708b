package io.jccl.os;

import io.jccl.JcclException;
import io.jccl.os.RdmaDevice.Registration;
import io.jccl.os.VerbsAbi.Field;
import io.jccl.os.VerbsAbi.Struct;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.function.LongConsumer;
import org.jspecify.annotations.Nullable;

/**
 * One end of a reliable RDMA connection ({@code ibv_qp}). A work request is built by up to two
 * calls of {@link #gather}, and then posted by a write or a read. Each request has a completion.
 * Posting allocates nothing.
 */
public final class QueuePair implements AutoCloseable {
  /** The inline size that is requested. A device may grant less. */
  public static final int INLINE_BYTES = 256;

  /** The number of receive requests that one {@link #expect} posts. */
  public static final int EXPECTED = 16;

  private static final int MOST_PIECES = 2;

  /**
   * When the receiver is not ready, retry every 0.64 ms without limit. Flow control avoids that
   * case.
   */
  private static final int RNR_TIMER = 12;

  private static final int RNR_RETRIES = 7;

  /**
   * The path to the other end.
   *
   * @param byGid whether packets address it by {@code peerGid}, and not by {@code peerLid} alone
   */
  public record Path(
      int gidIndex,
      boolean byGid,
      RdmaPort.Gid peerGid,
      int peerLid,
      int mtu,
      int serviceLevel,
      int trafficClass,
      int timeout,
      int retries) {}

  private final int port;
  private final MemorySegment postSend;
  private final MemorySegment postReceive;

  @SuppressWarnings("FieldCanBeLocal") // keeps the work requests' memory alive
  private final Arena arena = Arena.ofAuto();

  private final long request = Struct.IBV_SEND_WR.in(arena);
  private final long pieces = Struct.IBV_SGE.in(arena, MOST_PIECES);
  private final long receives = Struct.IBV_RECV_WR.in(arena, EXPECTED);
  private final long rejected = arena.allocate(Long.BYTES, Long.BYTES).address();
  private final long handle;
  private int inlineBytes = INLINE_BYTES;
  private int pieceCount;
  private long gathered;
  private boolean isOnGpu;
  private int error;

  /**
   * Creates a queue pair for up to {@code maxSends} send and {@code maxReceives} receive requests.
   * Receive completions have the id {@code receiveId}.
   */
  public QueuePair(
      RdmaDevice device, int port, CompletionQueue queue, int sends, int arrivals, long arrivalId) {
    this.port = port;
    postSend = device.function(Field.POST_SEND);
    postReceive = device.function(Field.POST_RECV);
    Field.SEND_PIECES.set(request, pieces);
    for (int i = 0; i < EXPECTED; i++) {
      long receive = Struct.IBV_RECV_WR.at(receives, i);
      Field.RECV_ID.set(receive, arrivalId);
      Field.RECV_NEXT.set(receive, i + 1 < EXPECTED ? Struct.IBV_RECV_WR.at(receives, i + 1) : 0);
    }
    handle = create(device, queue, sends, arrivals);
  }

  /**
   * Creates the {@code ibv_qp}. A device reveals its inline size only by rejecting a larger one.
   */
  private long create(RdmaDevice device, CompletionQueue queue, int sends, int arrivals) {
    long wish = Struct.IBV_QP_INIT_ATTR.in(arena);
    Field.INIT_SEND_CQ.set(wish, queue.handle);
    Field.INIT_RECV_CQ.set(wish, queue.handle);
    Field.INIT_SENDS.set(wish, sends);
    Field.INIT_RECEIVES.set(wish, arrivals);
    Field.INIT_SEND_PIECES.set(wish, MOST_PIECES);
    Field.INIT_RECV_PIECES.set(wish, 1);
    Field.INIT_INLINE.set(wish, inlineBytes);
    Field.INIT_TYPE.set(wish, VerbsAbi.IBV_QPT_RC);
    try {
      return Ibv.IBV_CREATE_QP.make("make a reliable queue pair", device.domain, wish);
    } catch (JcclException e) {
      if (inlineBytes == 0) {
        throw e;
      }
      inlineBytes = inlineBytes > 32 ? inlineBytes / 2 : 0;
      return create(device, queue, sends, arrivals);
    }
  }

  public int number() {
    return Field.QP_NUMBER.getInt(handle);
  }

  /**
   * Makes the queue pair ready to receive and send. Both ends must give the same {@code firstPsn}.
   */
  public void connect(Path path, int peerNumber, int firstPacket) {
    enter(
        VerbsAbi.IBV_QPS_INIT,
        VerbsAbi.IBV_QP_PKEY_INDEX | VerbsAbi.IBV_QP_PORT | VerbsAbi.IBV_QP_ACCESS_FLAGS,
        change -> {
          Field.QP_PORT.set(change, port);
          Field.QP_ACCESS.set(
              change, VerbsAbi.IBV_ACCESS_REMOTE_WRITE | VerbsAbi.IBV_ACCESS_REMOTE_READ);
        });
    enter(
        VerbsAbi.IBV_QPS_RTR,
        VerbsAbi.IBV_QP_AV
            | VerbsAbi.IBV_QP_PATH_MTU
            | VerbsAbi.IBV_QP_DEST_QPN
            | VerbsAbi.IBV_QP_RQ_PSN
            | VerbsAbi.IBV_QP_MAX_DEST_RD_ATOMIC
            | VerbsAbi.IBV_QP_MIN_RNR_TIMER,
        change -> {
          aim(change, path);
          Field.QP_PEER.set(change, peerNumber);
          Field.QP_RQ_PSN.set(change, firstPacket & 0xffffff);
          Field.QP_PEER_READS.set(change, 1);
          Field.QP_RNR_TIMER.set(change, RNR_TIMER);
        });
    enter(
        VerbsAbi.IBV_QPS_RTS,
        VerbsAbi.IBV_QP_SQ_PSN
            | VerbsAbi.IBV_QP_TIMEOUT
            | VerbsAbi.IBV_QP_RETRY_CNT
            | VerbsAbi.IBV_QP_RNR_RETRY
            | VerbsAbi.IBV_QP_MAX_QP_RD_ATOMIC,
        change -> {
          Field.QP_SQ_PSN.set(change, firstPacket & 0xffffff);
          Field.QP_TIMEOUT.set(change, path.timeout < 32 ? path.timeout : 0);
          Field.QP_RETRIES.set(change, path.retries);
          Field.QP_RNR_RETRIES.set(change, RNR_RETRIES);
          Field.QP_READS.set(change, 1);
        });
  }

  private void aim(long change, Path path) {
    Field.QP_MTU.set(change, path.mtu);
    Field.QP_PATH_PORT.set(change, port);
    Field.QP_PEER_LID.set(change, path.peerLid);
    Field.QP_LEVEL.set(change, path.serviceLevel);
    Field.QP_IS_GLOBAL.set(change, path.byGid ? 1 : 0);
    Field.QP_PEER_PREFIX.set(change, Long.reverseBytes(path.peerGid.prefix()));
    Field.QP_PEER_ID.set(change, Long.reverseBytes(path.peerGid.id()));
    Field.QP_GID_INDEX.set(change, path.gidIndex);
    Field.QP_HOPS.set(change, 255);
    Field.QP_CLASS.set(change, path.trafficClass);
  }

  private void enter(int state, int mask, LongConsumer describe) {
    int refusal = modify(state, mask, describe);
    if (refusal != 0) {
      throw Ibv.IBV_MODIFY_QP.failure(refusal, "connect a queue pair");
    }
  }

  private int modify(int state, int mask, LongConsumer describe) {
    try (Arena scratch = Arena.ofConfined()) {
      long change = Struct.IBV_QP_ATTR.in(scratch);
      Field.QP_STATE.set(change, state);
      describe.accept(change);
      return (int) Ibv.IBV_MODIFY_QP.call(handle, change, VerbsAbi.IBV_QP_STATE | mask);
    }
  }

  /**
   * Moves the queue pair to the error state, so that it accesses no more memory. Any thread may
   * call this.
   */
  public void halt() {
    modify(VerbsAbi.IBV_QPS_ERR, 0, _ -> {});
  }

  /** Adds a range of local memory to the next work request. */
  public void gather(long address, int bytes, Registration memory) {
    if (bytes > 0) { // some devices take 0 to mean 2 GB
      long piece = Struct.IBV_SGE.at(pieces, pieceCount++);
      Field.PIECE_ADDRESS.set(piece, address);
      Field.PIECE_BYTES.set(piece, bytes);
      Field.PIECE_KEY.set(piece, memory.localKey());
      gathered += bytes;
      isOnGpu |= memory.isOnGpu();
    }
  }

  /** Posts an RDMA write that has no completion at the other end. */
  public void write(long id, long address, int key) {
    post(VerbsAbi.IBV_WR_RDMA_WRITE, id, address, key);
  }

  /** Posts an RDMA write that also has a completion at the other end, with an immediate value. */
  public void write(long id, long address, int key, int immediate) {
    Field.SEND_IMMEDIATE.set(request, immediate);
    post(VerbsAbi.IBV_WR_RDMA_WRITE_WITH_IMM, id, address, key);
  }

  public void read(long id, long address, int key) {
    post(VerbsAbi.IBV_WR_RDMA_READ, id, address, key);
  }

  private void post(int opcode, long id, long address, int key) {
    boolean inline = gathered <= inlineBytes && !isOnGpu && opcode != VerbsAbi.IBV_WR_RDMA_READ;
    Field.SEND_ID.set(request, id);
    Field.SEND_PIECE_COUNT.set(request, pieceCount);
    Field.SEND_OPCODE.set(request, opcode);
    Field.SEND_FLAGS.set(
        request, VerbsAbi.IBV_SEND_SIGNALED | (inline ? VerbsAbi.IBV_SEND_INLINE : 0));
    Field.SEND_ADDRESS.set(request, address);
    Field.SEND_KEY.set(request, key);
    pieceCount = 0;
    gathered = 0;
    isOnGpu = false;
    note(Ibv.callProvider(postSend, handle, request, rejected));
  }

  /**
   * Posts {@link #EXPECTED} more receive requests, for the peer's writes with an immediate value.
   */
  public void expect() {
    note(Ibv.callProvider(postReceive, handle, receives, rejected));
  }

  private void note(int result) {
    error = error != 0 ? error : Math.abs(result);
  }

  /** Returns why the provider first rejected a work request, or null if it has rejected none. */
  public @Nullable String refusal() {
    return error == 0 ? null : "a work request was refused (" + Ibv.words(error) + ")";
  }

  @Override
  public void close() {
    Ibv.IBV_DESTROY_QP.call(handle);
  }
}
