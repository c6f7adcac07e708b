package io.jccl.plan;

/**
 * The cost of a message from one GPU's kernel to another's, on one kind of link. The rates come
 * from the topology. The times are estimates: only those of a flag and of TCP were measured.
 *
 * @param latency the seconds from the sender's last store until the receiver sees the message
 * @param perMessage the seconds for which each message keeps the link busy, besides its bytes
 * @param bandwidth the bytes per second that one GPU can send to all such peers together
 * @param sharingCost a planning bias: the planner multiplies the time on the link by it for
 *     algorithms in which several peers' flows meet there. The simulator does not apply it, since
 *     it models no congestion.
 */
public record LinkModel(
    boolean isPcie, double latency, double perMessage, double bandwidth, double sharingCost) {
  /** The one-way latency of an InfiniBand or RoCE fabric. */
  public static final double RDMA_SECONDS = 3e-6;

  /** A release fence at system scope, and the flag that follows it. */
  private static final double FLAG_SECONDS = 4e-6;

  /** What it adds if a flag crosses PCIe, or if proxy threads pass it on. */
  private static final double PCIE_SECONDS = 3e-6;

  /** How long a proxy's thread takes to send a short message over TCP. */
  private static final double SOCKET_MESSAGE_SECONDS = 7e-6;

  /** TCP flows that meet in a queue lose packets. This was measured on shaped links. */
  private static final double TCP_SHARING_COST = 1.1;

  /** Describes NVLink or PCIe between the GPUs of a machine. */
  public static LinkModel local(boolean isPcie, double bandwidth) {
    return new LinkModel(isPcie, FLAG_SECONDS + (isPcie ? PCIE_SECONDS : 0), 0, bandwidth, 1);
  }

  /** Describes TCP, or else RDMA or a plug-in, given its one-way latency from thread to thread. */
  public static LinkModel network(boolean isTcp, double latency, double bandwidth) {
    double hop = FLAG_SECONDS + PCIE_SECONDS + latency;
    return isTcp
        ? new LinkModel(true, hop, SOCKET_MESSAGE_SECONDS, bandwidth, TCP_SHARING_COST)
        : new LinkModel(true, hop, 0, bandwidth, 1);
  }
}
