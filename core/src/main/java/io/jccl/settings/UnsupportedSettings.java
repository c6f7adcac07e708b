package io.jccl.settings;

import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;

/**
 * Lists NCCL's settings that ask for a feature that jccl does not have, grouped by the jobs to
 * which they matter. Settings that only tune NCCL's own code, or turn a feature off, are not
 * listed.
 */
public enum UnsupportedSettings {
  /** Settings that matter to every job. */
  EVERYWHERE(
      new UnsupportedSetting("NCCL_ENV_PLUGIN", "settings are not read from a plug-in", "none"),
      new UnsupportedSetting(
          "NCCL_PROFILER_PLUGIN", "no profiler is loaded; see JCCL_TRACE_DIR", "none")),

  /** Settings that matter to a job of several ranks with GPUs. */
  ON_GPUS(
      new UnsupportedSetting(
          "NCCL_NVLS_ENABLE", "reductions run on the GPUs, not on NVSwitches", "0", "2"),
      new UnsupportedSetting(
          "NCCL_LAUNCH_ORDER_IMPLICIT", "kernels are ordered only by their streams", "0")),

  /** Settings that matter to a job between machines. */
  BETWEEN_MACHINES(
      new UnsupportedSetting(
          "NCCL_TUNER_PLUGIN", "jccl chooses the algorithms; see JCCL_TUNING_FILE", "none"),
      new UnsupportedSetting(
          "NCCL_MNNVL_ENABLE", "traffic between machines uses the network, not NVLink", "0", "2"),
      new UnsupportedSetting(
          "NCCL_COLLNET_ENABLE", "reductions run on the ranks, not in the switches", "0"),
      new UnsupportedSetting(
          "NCCL_OOB_NET_ENABLE", "the bootstrap uses TCP; see NCCL_SOCKET_IFNAME", "0"),
      new UnsupportedSetting("NCCL_SOCKET_RCVBUF", "the kernel sets the socket buffer sizes", "-1"),
      new UnsupportedSetting(
          "NCCL_SOCKET_SNDBUF", "the kernel sets the socket buffer sizes", "-1")),

  /** Settings that matter to a job between machines, unless it has turned RDMA off. */
  WITH_RDMA(
      new UnsupportedSetting(
          "NCCL_IB_ROCE_VERSION_NUM", "a port prefers RoCE v2; see NCCL_IB_GID_INDEX", "2"),
      new UnsupportedSetting(
          "NCCL_IB_ROUTABLE_FLID_GID_INDEX", "an InfiniBand port uses its first GID", "1"),
      new UnsupportedSetting("NCCL_IB_FIFO_TC", "all RDMA packets have the class NCCL_IB_TC", "-1"),
      new UnsupportedSetting(
          "NCCL_IB_RESILIENCY_PORT_FAILOVER", "a port that goes down fails the job", "0"),
      new UnsupportedSetting("NCCL_IB_SUBNET_AWARE_ROUTING", UnsupportedSetting.NEAREST_PORTS, "0"),
      new UnsupportedSetting("NCCL_NETDEVS_POLICY", UnsupportedSetting.NEAREST_PORTS, "AUTO"),
      new UnsupportedSetting("NCCL_NET_FORCE_MERGE", UnsupportedSetting.NEAREST_PORTS),
      new UnsupportedSetting(
          "NCCL_NET_GDR_READ", "NCCL_NET_GDR_LEVEL decides for both directions", "1", "-2"),
      new UnsupportedSetting(
          "NCCL_DMABUF_ENABLE", "GPU memory is registered as a dma-buf if possible", "1"),
      new UnsupportedSetting(
          "NCCL_IBVERBS_LIB", "libibverbs.so.1 is loaded from the library path"));

  /**
   * One unsupported setting. {@code instead} says what jccl does, and {@code harmless} are the
   * values that ask for just that.
   */
  @SuppressWarnings("ArrayRecordComponent") // Instances are never compared or changed.
  private record UnsupportedSetting(String name, String instead, String... harmless) {
    static final String NEAREST_PORTS =
        "each rank takes one of the nearest ports that NCCL_IB_HCA allows";

    boolean isHarmless(String text) {
      OptionalLong number = FallbackValue.leadingNumber(text);
      String value = number.isPresent() ? Long.toString(number.getAsLong()) : text;
      return List.of(harmless).stream().anyMatch(value::equalsIgnoreCase);
    }
  }

  @SuppressWarnings("ImmutableEnumChecker") // The list is immutable.
  private final List<UnsupportedSetting> entries;

  UnsupportedSettings(UnsupportedSetting... entries) {
    this.entries = List.of(entries);
  }

  /**
   * Returns a warning for each of these settings whose value asks for something that jccl does not
   * do.
   */
  public List<String> warnings(Settings settings) {
    List<String> warnings = new ArrayList<>();
    for (UnsupportedSetting entry : entries) {
      RawValue raw = settings.raw(entry.name).orElse(null);
      if (raw != null && !entry.isHarmless(raw.text().strip())) {
        warnings.add(
            "%s=%s%s has no effect in jccl: %s"
                .formatted(entry.name, raw.text(), raw.locationSuffix(), entry.instead));
      }
    }
    return warnings;
  }
}
