package io.jccl.os;

import static io.jccl.os.RawMemory.ALL_MEMORY;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_CHAR;
import static java.lang.foreign.ValueLayout.JAVA_INT;

import java.lang.foreign.Arena;

/**
 * Lists every constant, size and offset that the RDMA code assumes on 64-bit Linux, under its C
 * name. {@code VerbsAbiTest} checks each against the headers.
 */
final class VerbsAbi {
  static final int EPERM = 1;
  static final int ENOMEM = 12;
  static final int EFD_CLOEXEC = 0x80000;
  static final int POLLIN = 1;
  static final int RLIMIT_MEMLOCK = 8;

  static final int IBV_ACCESS_LOCAL_WRITE = 1;
  static final int IBV_ACCESS_REMOTE_WRITE = 2;
  static final int IBV_ACCESS_REMOTE_READ = 4;
  static final int IBV_ACCESS_RELAXED_ORDERING = 1 << 20;

  static final int IBV_EVENT_DEVICE_FATAL = 8;
  static final int IBV_EVENT_PORT_ACTIVE = 9;
  static final int IBV_EVENT_PORT_ERR = 10;

  static final int IBV_GID_TYPE_ROCE_V1 = 1;
  static final int IBV_GID_TYPE_ROCE_V2 = 2;
  static final int IBV_LINK_LAYER_ETHERNET = 2;
  static final int IBV_PORT_ACTIVE = 4;
  static final int IBV_QPF_GRH_REQUIRED = 1;

  static final int IBV_QP_STATE = 1;
  static final int IBV_QP_ACCESS_FLAGS = 1 << 3;
  static final int IBV_QP_PKEY_INDEX = 1 << 4;
  static final int IBV_QP_PORT = 1 << 5;
  static final int IBV_QP_AV = 1 << 7;
  static final int IBV_QP_PATH_MTU = 1 << 8;
  static final int IBV_QP_TIMEOUT = 1 << 9;
  static final int IBV_QP_RETRY_CNT = 1 << 10;
  static final int IBV_QP_RNR_RETRY = 1 << 11;
  static final int IBV_QP_RQ_PSN = 1 << 12;
  static final int IBV_QP_MAX_QP_RD_ATOMIC = 1 << 13;
  static final int IBV_QP_MIN_RNR_TIMER = 1 << 15;
  static final int IBV_QP_SQ_PSN = 1 << 16;
  static final int IBV_QP_MAX_DEST_RD_ATOMIC = 1 << 17;
  static final int IBV_QP_DEST_QPN = 1 << 20;

  static final int IBV_QPS_INIT = 1;
  static final int IBV_QPS_RTR = 2;
  static final int IBV_QPS_RTS = 3;
  static final int IBV_QPS_ERR = 6;
  static final int IBV_QPT_RC = 2;

  static final int IBV_SEND_SIGNALED = 2;
  static final int IBV_SEND_INLINE = 8;
  static final int IBV_WC_SUCCESS = 0;
  static final int IBV_WR_RDMA_WRITE = 0;
  static final int IBV_WR_RDMA_WRITE_WITH_IMM = 1;
  static final int IBV_WR_RDMA_READ = 4;

  /** The C structures that the library allocates. */
  enum Struct {
    IBV_ASYNC_EVENT(16, false),
    IBV_DEVICE_ATTR(232, false),
    IBV_GID_ENTRY(32, true),
    IBV_PORT_ATTR(64, false),
    IBV_QP_ATTR(144, false),
    IBV_QP_INIT_ATTR(64, false),
    IBV_RECV_WR(32, true),
    IBV_SEND_WR(128, false),
    IBV_SGE(16, true),
    IBV_WC(48, true),
    POLLFD(8, true),
    RLIMIT(16, false);

    /** The size: exact for a structure that is used in arrays, and otherwise an upper bound. */
    final int bytes;

    final boolean inArrays;

    Struct(int bytes, boolean inArrays) {
      this.bytes = bytes;
      this.inArrays = inArrays;
    }

    /** Allocates a zeroed structure, and returns its address. */
    long allocate(Arena arena) {
      return allocate(arena, 1);
    }

    long allocate(Arena arena, int count) {
      return arena.allocate((long) count * bytes, Long.BYTES).address();
    }

    long at(long array, int index) {
      return array + (long) index * bytes;
    }
  }

  /** The members of C structures that the library reads or writes. */
  enum Field {
    POLL_CQ("ibv_context.ops.poll_cq", 96, 8),
    NOTIFY_CQ("ibv_context.ops.req_notify_cq", 104, 8),
    POST_SEND("ibv_context.ops.post_send", 208, 8),
    POST_RECV("ibv_context.ops.post_recv", 216, 8),
    ASYNC_FD("ibv_context.async_fd", 268, 4),
    CHANNEL_FD("ibv_comp_channel.fd", 8, 4),
    PORT_COUNT("ibv_device_attr.phys_port_cnt", 227, 1),
    EVENT_PORT("ibv_async_event.element.port_num", 0, 4),
    EVENT_TYPE("ibv_async_event.event_type", 8, 4),

    PORT_STATE("ibv_port_attr.state", 0, 4),
    PORT_MTU("ibv_port_attr.active_mtu", 8, 4),
    PORT_PKEYS("ibv_port_attr.pkey_tbl_len", 32, 2),
    PORT_LID("ibv_port_attr.lid", 34, 2),
    PORT_WIDTH("ibv_port_attr.active_width", 43, 1),
    PORT_SPEED("ibv_port_attr.active_speed", 44, 1),
    PORT_LAYER("ibv_port_attr.link_layer", 46, 1),
    PORT_FLAGS("ibv_port_attr.flags", 47, 1),

    GID_PREFIX("ibv_gid_entry.gid.global.subnet_prefix", 0, 8),
    GID_ID("ibv_gid_entry.gid.global.interface_id", 8, 8),
    GID_INDEX("ibv_gid_entry.gid_index", 16, 4),
    GID_PORT("ibv_gid_entry.port_num", 20, 4),
    GID_TYPE("ibv_gid_entry.gid_type", 24, 4),

    LOCAL_KEY("ibv_mr.lkey", 36, 4),
    REMOTE_KEY("ibv_mr.rkey", 40, 4),
    QP_NUMBER("ibv_qp.qp_num", 52, 4),

    INIT_SEND_CQ("ibv_qp_init_attr.send_cq", 8, 8),
    INIT_RECV_CQ("ibv_qp_init_attr.recv_cq", 16, 8),
    INIT_SENDS("ibv_qp_init_attr.cap.max_send_wr", 32, 4),
    INIT_RECEIVES("ibv_qp_init_attr.cap.max_recv_wr", 36, 4),
    INIT_SEND_SGES("ibv_qp_init_attr.cap.max_send_sge", 40, 4),
    INIT_RECV_SGES("ibv_qp_init_attr.cap.max_recv_sge", 44, 4),
    INIT_INLINE("ibv_qp_init_attr.cap.max_inline_data", 48, 4),
    INIT_TYPE("ibv_qp_init_attr.qp_type", 52, 4),

    QP_STATE("ibv_qp_attr.qp_state", 0, 4),
    QP_MTU("ibv_qp_attr.path_mtu", 8, 4),
    QP_RQ_PSN("ibv_qp_attr.rq_psn", 20, 4),
    QP_SQ_PSN("ibv_qp_attr.sq_psn", 24, 4),
    QP_PEER("ibv_qp_attr.dest_qp_num", 28, 4),
    QP_ACCESS("ibv_qp_attr.qp_access_flags", 32, 4),
    QP_PEER_PREFIX("ibv_qp_attr.ah_attr.grh.dgid.global.subnet_prefix", 56, 8),
    QP_PEER_ID("ibv_qp_attr.ah_attr.grh.dgid.global.interface_id", 64, 8),
    QP_GID_INDEX("ibv_qp_attr.ah_attr.grh.sgid_index", 76, 1),
    QP_HOPS("ibv_qp_attr.ah_attr.grh.hop_limit", 77, 1),
    QP_TRAFFIC_CLASS("ibv_qp_attr.ah_attr.grh.traffic_class", 78, 1),
    QP_PEER_LID("ibv_qp_attr.ah_attr.dlid", 80, 2),
    QP_SERVICE_LEVEL("ibv_qp_attr.ah_attr.sl", 82, 1),
    QP_IS_GLOBAL("ibv_qp_attr.ah_attr.is_global", 85, 1),
    QP_PATH_PORT("ibv_qp_attr.ah_attr.port_num", 86, 1),
    QP_PKEY_INDEX("ibv_qp_attr.pkey_index", 120, 2),
    QP_READS("ibv_qp_attr.max_rd_atomic", 126, 1),
    QP_PEER_READS("ibv_qp_attr.max_dest_rd_atomic", 127, 1),
    QP_RNR_TIMER("ibv_qp_attr.min_rnr_timer", 128, 1),
    QP_PORT("ibv_qp_attr.port_num", 129, 1),
    QP_TIMEOUT("ibv_qp_attr.timeout", 130, 1),
    QP_RETRIES("ibv_qp_attr.retry_cnt", 131, 1),
    QP_RNR_RETRIES("ibv_qp_attr.rnr_retry", 132, 1),

    SGE_ADDRESS("ibv_sge.addr", 0, 8),
    SGE_BYTES("ibv_sge.length", 8, 4),
    SGE_KEY("ibv_sge.lkey", 12, 4),
    SEND_ID("ibv_send_wr.wr_id", 0, 8),
    SEND_SGES("ibv_send_wr.sg_list", 16, 8),
    SEND_SGE_COUNT("ibv_send_wr.num_sge", 24, 4),
    SEND_OPCODE("ibv_send_wr.opcode", 28, 4),
    SEND_FLAGS("ibv_send_wr.send_flags", 32, 4),
    SEND_IMMEDIATE("ibv_send_wr.imm_data", 36, 4),
    SEND_ADDRESS("ibv_send_wr.wr.rdma.remote_addr", 40, 8),
    SEND_KEY("ibv_send_wr.wr.rdma.rkey", 48, 4),
    RECV_ID("ibv_recv_wr.wr_id", 0, 8),
    RECV_NEXT("ibv_recv_wr.next", 8, 8),

    WC_ID("ibv_wc.wr_id", 0, 8),
    WC_STATUS("ibv_wc.status", 8, 4),
    WC_VENDOR_ERROR("ibv_wc.vendor_err", 16, 4),
    WC_IMMEDIATE("ibv_wc.imm_data", 24, 4),

    POLL_FD("pollfd.fd", 0, 4),
    POLL_EVENTS("pollfd.events", 4, 2),
    POLL_REVENTS("pollfd.revents", 6, 2),
    LIMIT("rlimit.rlim_cur", 0, 8);

    final String path;
    final int offset;
    final int bytes;

    Field(String path, int offset, int bytes) {
      this.path = path;
      this.offset = offset;
      this.bytes = bytes;
    }

    long get(long struct) {
      return bytes == Long.BYTES ? RawMemory.get(struct + offset) : getInt(struct);
    }

    /** Reads the member as an int. Members of one or two bytes are unsigned. */
    int getInt(long struct) {
      return switch (bytes) {
        case 1 -> ALL_MEMORY.get(JAVA_BYTE, struct + offset) & 0xff;
        case 2 -> ALL_MEMORY.get(JAVA_CHAR, struct + offset);
        default -> ALL_MEMORY.get(JAVA_INT, struct + offset);
      };
    }

    void set(long struct, long value) {
      switch (bytes) {
        case 1 -> ALL_MEMORY.set(JAVA_BYTE, struct + offset, (byte) value);
        case 2 -> ALL_MEMORY.set(JAVA_CHAR, struct + offset, (char) value);
        case 4 -> ALL_MEMORY.set(JAVA_INT, struct + offset, (int) value);
        default -> RawMemory.set(struct + offset, value);
      }
    }
  }

  private VerbsAbi() {}
}
