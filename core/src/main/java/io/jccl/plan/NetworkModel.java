package io.jccl.plan;

/**
 * The parameters from which times are predicted. The model assumes identical machines, whose
 * adapters lead to a switch that is never the bottleneck. Times are in seconds, and rates in bytes
 * per second.
 *
 * @param latency the one-way time of a message between machines
 * @param perMessage the time that a message costs the thread at each end
 * @param bandwidth the payload rate of all of a machine's adapters together, in each direction
 * @param burst the bytes that a link passes at once after a pause, as a traffic shaper does
 * @param reductionRate how fast a thread adds or copies
 * @param intraMachineRate how fast the ranks of a machine all-reduce among themselves. They share
 *     the work, so their number hardly matters. No choice depends on this rate, since it is the
 *     same for all algorithms.
 */
public record NetworkModel(
    double latency,
    double perMessage,
    double bandwidth,
    double burst,
    double reductionRate,
    double intraMachineRate) {
  /** One gigabit per second, in bytes per second. */
  public static final double GBIT = 1e9 / 8;

  /**
   * A rough estimate of the kernel's TCP on 10 Gbit/s Ethernet, for clusters that were not
   * measured.
   */
  public static final NetworkModel DEFAULT = new NetworkModel(50e-6, 3e-6, 10 * GBIT, 0, 8e9);

  /** The same for RDMA, where a third of a hop's time is spent at each end. */
  private static final NetworkModel RDMA =
      new NetworkModel(
          LinkModel.RDMA_SECONDS / 3,
          LinkModel.RDMA_SECONDS / 3,
          DEFAULT.bandwidth,
          0,
          DEFAULT.reductionRate);

  /** The model assumes that a relay passes a message on in slices of this many bytes. */
  public static final int SLICE_BYTES = 64 << 10;

  /** Two ranks all-reduce about 5 GB/s where a thread adds 8 GB/s. */
  private static final double INTRA_MACHINE_FACTOR = 5.0 / 8;

  /** Creates a model whose rate within a machine is derived from the rate of one thread. */
  public NetworkModel(
      double latency, double perMessage, double bandwidth, double burst, double reductionRate) {
    this(
        latency, perMessage, bandwidth, burst, reductionRate, INTRA_MACHINE_FACTOR * reductionRate);
  }

  /**
   * Estimates a network that was not measured from its adapters.
   *
   * @param megabits the rate of one adapter per second; 0 if unknown, which gives the default rate
   */
  public static NetworkModel estimate(boolean isRdma, int megabits, int adapters) {
    return (isRdma ? RDMA : DEFAULT)
        .withBandwidth(adapters * (megabits > 0 ? megabits * GBIT / 1000 : DEFAULT.bandwidth));
  }

  NetworkModel withBandwidth(double rate) {
    return new NetworkModel(latency, perMessage, rate, burst, reductionRate, intraMachineRate);
  }

  /** Returns the time of an empty message, from thread to thread. */
  public double hopSeconds() {
    return latency + 2 * perMessage;
  }

  /** Returns the time that bytes take to enter a link that has been idle. */
  public double wireSeconds(double bytes) {
    return Math.max(0, bytes - burst) / bandwidth;
  }
}
