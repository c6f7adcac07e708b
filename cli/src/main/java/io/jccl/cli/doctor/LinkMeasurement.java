package io.jccl.cli.doctor;

import org.jspecify.annotations.Nullable;

/**
 * One direction between two ranks, as it was timed. The components are JSON keys.
 *
 * @param path such as {@code TCP}; only links of one path are compared
 * @param port the sender's interface or RDMA port
 * @param portGigabytesPerSecond the rate at which that runs
 */
record LinkMeasurement(
    int from,
    int to,
    String path,
    @Nullable String port,
    @Nullable Double portGigabytesPerSecond,
    double latencyMicros,
    double gigabytesPerSecond) {
  static final String MEMORY = "shared memory";
  static final String TCP = "TCP";
  static final String RDMA = "RDMA";
  static final String UNKNOWN = "unknown wiring";

  /** Two ranks on one GPU, whose turns on it set the time. */
  static final String SHARED = "shared";

  /** Before the path of a link between GPUs. */
  static final String GPU = "GPU, ";

  /** This link, with the better figures of two timings. */
  LinkMeasurement best(LinkMeasurement again) {
    return new LinkMeasurement(
        from,
        to,
        path,
        port,
        portGigabytesPerSecond,
        Math.min(latencyMicros, again.latencyMicros),
        Math.max(gigabytesPerSecond, again.gigabytesPerSecond));
  }
}
