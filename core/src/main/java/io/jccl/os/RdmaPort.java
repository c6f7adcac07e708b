package io.jccl.os;

import java.math.BigDecimal;
import java.util.HexFormat;
import java.util.List;

/**
 * A port of an RDMA device, as libibverbs describes it.
 *
 * @param state the port's state, as text
 * @param mtu the {@code ibv_mtu} code of its packet size, which rises with the size
 * @param partitionKeys the length of its table of partition keys
 * @param needsGid whether its packets must always address their target by GID
 */
public record RdmaPort(
    String device,
    int number,
    String state,
    boolean isActive,
    boolean isEthernet,
    int megabits,
    int lid,
    int mtu,
    int partitionKeys,
    boolean needsGid,
    List<Gid> gids) {

  /**
   * An address of a port, which for RoCE v2 is an IP address.
   *
   * @param roce the RoCE version, or 0 for InfiniBand
   * @param prefix the first eight bytes, as a number
   */
  public record Gid(int index, int roce, long prefix, long id) {
    public boolean isIpv4() {
      return prefix == 0 && id >>> 32 == 0xffff;
    }

    public boolean isLinkLocal() {
      return isIpv4() ? (id >>> 16 & 0xffff) == 0xa9fe : prefix >>> 48 == 0xfe80;
    }

    public String address() {
      if (isIpv4()) {
        return "%d.%d.%d.%d".formatted(id >> 24 & 255, id >> 16 & 255, id >> 8 & 255, id & 255);
      }
      String digits = HexFormat.of().toHexDigits(prefix) + HexFormat.of().toHexDigits(id);
      return digits.replaceAll("(.{4})(?!$)", "$1:");
    }

    @Override
    public String toString() {
      return index + " (" + (roce == 0 ? "" : "RoCE v" + roce + ", ") + address() + ")";
    }
  }

  /** Returns the port's name in the form that {@code NCCL_IB_HCA} uses. */
  public String name() {
    return device + ":" + number;
  }

  public String linkLayer() {
    return isEthernet ? "RoCE" : "InfiniBand";
  }

  public String rate() {
    return BigDecimal.valueOf(megabits, 3).stripTrailingZeros().toPlainString() + " Gb/s";
  }

  @Override
  public String toString() {
    return name() + " (" + linkLayer() + ", " + (isActive ? rate() : state) + ")";
  }
}
