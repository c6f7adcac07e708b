package io.jccl.plan;

/**
 * What predictions assume of a cluster: like machines, each with one link to a switch that never
 * limits. Times are in seconds, rates in bytes a second.
 *
 * @param latency a message's time between the machines, one way
 * @param perMessage what a message costs the thread at each end
 * @param bandwidth the payload that a machine's link carries in each direction
 * @param burst the bytes that a link passes at once after a pause, as a traffic shaper does
 * @param reduction how fast a thread adds or copies
 * @param inside how fast the ranks of a machine all-reduce among themselves. They share the work,
 *     so their number hardly matters. No choice depends on it: it is the same for all algorithms.
 */
public record NetworkModel(
    double latency,
    double perMessage,
    double bandwidth,
    double burst,
    double reduction,
    double inside) {
  /** The bytes a second in a gigabit a second. */
  public static final double GBIT = 1e9 / 8;

  /** The kernel's TCP on 10 Gbit/s Ethernet. A round guess, for where nothing was measured. */
  public static final NetworkModel USUAL = new NetworkModel(50e-6, 3e-6, 10 * GBIT, 0, 8e9);

  /** A relay passes a message on in slices of this many bytes. */
  public static final int SLICE = 64 << 10;

  /** Two ranks all-reduce about 5 GB/s where a thread adds 8 GB/s. */
  private static final double INSIDE_SHARE = 5.0 / 8;

  /** A network whose machines are as fast inside as their threads suggest. */
  public NetworkModel(
      double latency, double perMessage, double bandwidth, double burst, double reduction) {
    this(latency, perMessage, bandwidth, burst, reduction, INSIDE_SHARE * reduction);
  }

  /** The time of an empty message, from thread to thread. */
  double hop() {
    return latency + 2 * perMessage;
  }

  /** The time that bytes take to enter a link that has had a pause. */
  public double wire(double bytes) {
    return Math.max(0, bytes - burst) / bandwidth;
  }
}
