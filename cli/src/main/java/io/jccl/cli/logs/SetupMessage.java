package io.jccl.cli.logs;

import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * The log messages that describe a job's setup, and are not faults in themselves. The first match
 * wins.
 */
enum SetupMessage {
  VIA_SOCKET("", " via NET/Socket"),
  VIA_GPU_DIRECT("", "/GDRDMA"),
  VIA_IB("", " via NET/IB"),
  VIA_PLUGIN("", " via NET/"),
  VIA_P2P("", " via P2P/"),
  VIA_SHM("", " via SHM/"),
  VIA_OLD_SHM("", " via direct shared memory"),
  CALL("", ": opCount "),
  RING("Channel 00", ""),
  ONE_NODE("comm ", " nNodes 1 "),
  NODES("comm ", " nNodes "),
  NVLS_HEADS("NVLS Head ", ""),
  TREES("Trees ", ""),
  CHANNELS("", " coll channels, "),
  RING_GRAPH("Pattern 4, ", ""),
  SOCKET_NETWORK("Using network Socket", ""),
  OLD_SOCKET_NETWORK("Using internal Network Socket", ""),
  NETWORK("Using network ", ""),
  BOOTSTRAP("Bootstrap", ": Using"),
  SOCKET_INTERFACES("NET/Socket : Using", ""),
  NO_IB_DEVICE("NET/IB : No device found", ""),
  NO_VERBS("Failed to open libibverbs", ""),
  IB_UNOPENED("NET/IB : Unable to open device", ""),
  PLUGIN_FAILED("NET/OFI ", " fail"),
  NIC("NET/IB", " speed="),
  NO_GPU_DIRECT("", "GPU Direct RDMA Disabled"),
  NO_RING_GPU_DIRECT("Connected all rings", " GDR 0"),
  NO_P2P("Could not enable P2P", ""),
  SETTING("NCCL_", " set "),
  DRIVER("cudaDriverVersion ", ""),
  VERSION("NCCL version ", "");

  /** Matches the library's version, which is also printed without the log prefix. */
  static final Pattern LIBRARY =
      Pattern.compile(
          "((?:NCCL|RCCL|jccl) version \\d{1,3}\\.\\d{1,3}\\.\\d{1,3}(?:\\+cuda\\d\\d?\\.\\d)?)");

  private static final SetupMessage[] ALL = values();

  private final String prefix;
  private final String infix;

  SetupMessage(String prefix, String infix) {
    this.prefix = prefix;
    this.infix = infix;
  }

  static @Nullable SetupMessage match(String text) {
    for (SetupMessage setupMessage : ALL) {
      if (text.startsWith(setupMessage.prefix) && text.contains(setupMessage.infix)) {
        return setupMessage;
      }
    }
    return null;
  }
}
