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
 * calls of {@link #addSge}, and then posted by a write or a read. Each request has a completion.
 * Posting allocates nothing.
 */
public final class QueuePair implements AutoCloseable {
  /** The inline size that is requested. A device may grant less. */
  public static final int INLINE_BYTES = 256;

  /** The number of receive requests that one {@link #postReceives} posts. */
  public static final int RECEIVE_BATCH = 16;

  private static final int MAX_SGES = 2;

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
  public record QueuePairPath(
      int gidIndex,
      boolean byGid,
      RdmaPort.Gid peerGid,
      int peerLid,
      int mtu,
      int partitionKeyIndex,
      int serviceLevel,
      int trafficClass,
      int timeout,
      int retries) {}

  private final int port;
  private final MemorySegment postSend;
  private final MemorySegment postReceive;

  @SuppressWarnings("FieldCanBeLocal") // keeps the work requests' memory alive
  private final Arena arena = Arena.ofAuto();

  private final long request = Struct.IBV_SEND_WR.allocate(arena);
  private final long sges = Struct.IBV_SGE.allocate(arena, MAX_SGES);
  private final long receives = Struct.IBV_RECV_WR.allocate(arena, RECEIVE_BATCH);
  private final long badRequest = arena.allocate(Long.BYTES, Long.BYTES).address();
  private final long handle;
  private int inlineBytes = INLINE_BYTES;
  private int sgeCount;
  private long requestBytes;
  private boolean isOnGpu;
  private int error;

  /**
   * Creates a queue pair for up to {@code maxSends} send and {@code maxReceives} receive requests.
   * Receive completions have the id {@code receiveId}.
   */
  public QueuePair(
      RdmaDevice device,
      int port,
      CompletionQueue queue,
      int maxSends,
      int maxReceives,
      long receiveId) {
    this.port = port;
    postSend = device.function(Field.POST_SEND);
    postReceive = device.function(Field.POST_RECV);
    Field.SEND_SGES.set(request, sges);
    for (int i = 0; i < RECEIVE_BATCH; i++) {
      long receive = Struct.IBV_RECV_WR.at(receives, i);
      Field.RECV_ID.set(receive, receiveId);
      Field.RECV_NEXT.set(
          receive, i + 1 < RECEIVE_BATCH ? Struct.IBV_RECV_WR.at(receives, i + 1) : 0);
    }
    handle = create(device, queue, maxSends, maxReceives);
  }

  /**
   * Creates the {@code ibv_qp}. A device reveals its inline size only by rejecting a larger one.
   */
  private long create(RdmaDevice device, CompletionQueue queue, int maxSends, int maxReceives) {
    long initAttributes = Struct.IBV_QP_INIT_ATTR.allocate(arena);
    Field.INIT_SEND_CQ.set(initAttributes, queue.handle);
    Field.INIT_RECV_CQ.set(initAttributes, queue.handle);
    Field.INIT_SENDS.set(initAttributes, maxSends);
    Field.INIT_RECEIVES.set(initAttributes, maxReceives);
    Field.INIT_SEND_SGES.set(initAttributes, MAX_SGES);
    Field.INIT_RECV_SGES.set(initAttributes, 1);
    Field.INIT_INLINE.set(initAttributes, inlineBytes);
    Field.INIT_TYPE.set(initAttributes, VerbsAbi.IBV_QPT_RC);
    try {
      return Ibv.IBV_CREATE_QP.callForPointer(
          "make a reliable queue pair", device.domain, initAttributes);
    } catch (JcclException e) {
      if (inlineBytes == 0) {
        throw e;
      }
      inlineBytes = inlineBytes > 32 ? inlineBytes / 2 : 0;
      return create(device, queue, maxSends, maxReceives);
    }
  }

  public int number() {
    return Field.QP_NUMBER.getInt(handle);
  }

  /**
   * Makes the queue pair ready to receive and send. Both ends must give the same {@code firstPsn}.
   */
  public void connect(QueuePairPath path, int peerNumber, int firstPsn) {
    transition(
        VerbsAbi.IBV_QPS_INIT,
        VerbsAbi.IBV_QP_PKEY_INDEX | VerbsAbi.IBV_QP_PORT | VerbsAbi.IBV_QP_ACCESS_FLAGS,
        attributes -> {
          Field.QP_PKEY_INDEX.set(attributes, path.partitionKeyIndex);
          Field.QP_PORT.set(attributes, port);
          Field.QP_ACCESS.set(
              attributes, VerbsAbi.IBV_ACCESS_REMOTE_WRITE | VerbsAbi.IBV_ACCESS_REMOTE_READ);
        });
    transition(
        VerbsAbi.IBV_QPS_RTR,
        VerbsAbi.IBV_QP_AV
            | VerbsAbi.IBV_QP_PATH_MTU
            | VerbsAbi.IBV_QP_DEST_QPN
            | VerbsAbi.IBV_QP_RQ_PSN
            | VerbsAbi.IBV_QP_MAX_DEST_RD_ATOMIC
            | VerbsAbi.IBV_QP_MIN_RNR_TIMER,
        attributes -> {
          setPath(attributes, path);
          Field.QP_PEER.set(attributes, peerNumber);
          Field.QP_RQ_PSN.set(attributes, firstPsn & 0xffffff);
          Field.QP_PEER_READS.set(attributes, 1);
          Field.QP_RNR_TIMER.set(attributes, RNR_TIMER);
        });
    transition(
        VerbsAbi.IBV_QPS_RTS,
        VerbsAbi.IBV_QP_SQ_PSN
            | VerbsAbi.IBV_QP_TIMEOUT
            | VerbsAbi.IBV_QP_RETRY_CNT
            | VerbsAbi.IBV_QP_RNR_RETRY
            | VerbsAbi.IBV_QP_MAX_QP_RD_ATOMIC,
        attributes -> {
          Field.QP_SQ_PSN.set(attributes, firstPsn & 0xffffff);
          Field.QP_TIMEOUT.set(attributes, path.timeout < 32 ? path.timeout : 0);
          Field.QP_RETRIES.set(attributes, path.retries);
          Field.QP_RNR_RETRIES.set(attributes, RNR_RETRIES);
          Field.QP_READS.set(attributes, 1);
        });
  }

  private void setPath(long attributes, QueuePairPath path) {
    Field.QP_MTU.set(attributes, path.mtu);
    Field.QP_PATH_PORT.set(attributes, port);
    Field.QP_PEER_LID.set(attributes, path.peerLid);
    Field.QP_SERVICE_LEVEL.set(attributes, path.serviceLevel);
    Field.QP_IS_GLOBAL.set(attributes, path.byGid ? 1 : 0);
    Field.QP_PEER_PREFIX.set(attributes, Long.reverseBytes(path.peerGid.prefix()));
    Field.QP_PEER_ID.set(attributes, Long.reverseBytes(path.peerGid.id()));
    Field.QP_GID_INDEX.set(attributes, path.gidIndex);
    Field.QP_HOPS.set(attributes, 255);
    Field.QP_TRAFFIC_CLASS.set(attributes, path.trafficClass);
  }

  private void transition(int state, int mask, LongConsumer setAttributes) {
    int result = modify(state, mask, setAttributes);
    if (result != 0) {
      throw Ibv.IBV_MODIFY_QP.failure(result, "connect a queue pair");
    }
  }

  private int modify(int state, int mask, LongConsumer setAttributes) {
    try (Arena scratch = Arena.ofConfined()) {
      long attributes = Struct.IBV_QP_ATTR.allocate(scratch);
      Field.QP_STATE.set(attributes, state);
      setAttributes.accept(attributes);
      return (int) Ibv.IBV_MODIFY_QP.call(handle, attributes, VerbsAbi.IBV_QP_STATE | mask);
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
  public void addSge(long address, int bytes, Registration memory) {
    if (bytes > 0) { // some devices take 0 to mean 2 GB
      long sge = Struct.IBV_SGE.at(sges, sgeCount++);
      Field.SGE_ADDRESS.set(sge, address);
      Field.SGE_BYTES.set(sge, bytes);
      Field.SGE_KEY.set(sge, memory.localKey());
      requestBytes += bytes;
      isOnGpu |= memory.isOnGpu();
    }
  }

  /** Posts an RDMA write that has no completion at the other end. */
  public void postWrite(long id, long address, int key) {
    post(VerbsAbi.IBV_WR_RDMA_WRITE, id, address, key);
  }

  /** Posts an RDMA write that also has a completion at the other end, with an immediate value. */
  public void postWrite(long id, long address, int key, int immediate) {
    Field.SEND_IMMEDIATE.set(request, immediate);
    post(VerbsAbi.IBV_WR_RDMA_WRITE_WITH_IMM, id, address, key);
  }

  public void postRead(long id, long address, int key) {
    post(VerbsAbi.IBV_WR_RDMA_READ, id, address, key);
  }

  private void post(int opcode, long id, long address, int key) {
    boolean inline = requestBytes <= inlineBytes && !isOnGpu && opcode != VerbsAbi.IBV_WR_RDMA_READ;
    Field.SEND_ID.set(request, id);
    Field.SEND_SGE_COUNT.set(request, sgeCount);
    Field.SEND_OPCODE.set(request, opcode);
    Field.SEND_FLAGS.set(
        request, VerbsAbi.IBV_SEND_SIGNALED | (inline ? VerbsAbi.IBV_SEND_INLINE : 0));
    Field.SEND_ADDRESS.set(request, address);
    Field.SEND_KEY.set(request, key);
    sgeCount = 0;
    requestBytes = 0;
    isOnGpu = false;
    recordError(Ibv.callProvider(postSend, handle, request, badRequest));
  }

  /**
   * Posts {@link #RECEIVE_BATCH} more receive requests, for the peer's writes with an immediate
   * value.
   */
  public void postReceives() {
    recordError(Ibv.callProvider(postReceive, handle, receives, badRequest));
  }

  private void recordError(int result) {
    error = error != 0 ? error : Math.abs(result);
  }

  /** Returns why the provider first rejected a work request, or null if it has rejected none. */
  public @Nullable String postError() {
    return error == 0 ? null : "a work request was refused (" + Ibv.strerror(error) + ")";
  }

  @Override
  public void close() {
    Ibv.IBV_DESTROY_QP.call(handle);
  }
}
