package io.jccl.cli.doctor;

import org.jspecify.annotations.Nullable;

/**
 * The measurement of one direction between two ranks. The components are JSON keys.
 *
 * @param path the transport, such as {@code TCP}; only links with the same path are compared
 * @param port the sender's network interface, RDMA port or plug-in's device
 * @param portGigabytesPerSecond the line rate of that port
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
  static final String PLUGIN = "network plug-in";
  static final String UNKNOWN = "unknown wiring";

  /** The path between two ranks that share a GPU. Their timing depends on the GPU's time slices. */
  static final String SHARED = "shared";

  /** The prefix of the path of a link between GPUs. */
  static final String GPU = "GPU, ";

  /** Returns this link with the lower latency and the higher bandwidth of two measurements. */
  LinkMeasurement bestOf(LinkMeasurement other) {
    return new LinkMeasurement(
        from,
        to,
        path,
        port,
        portGigabytesPerSecond,
        Math.min(latencyMicros, other.latencyMicros),
        Math.max(gigabytesPerSecond, other.gigabytesPerSecond));
  }
}
