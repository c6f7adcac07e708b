package io.jccl.settings;

import java.util.List;
import java.util.Locale;

/** The kinds of path between two devices of a machine, by NCCL's names, nearest first. */
public enum PathType {
  /** The device itself. */
  LOC,
  /** NVLink, direct or switched. */
  NVL,
  /** NVLink through another GPU. */
  NVB,
  /** A chip-to-chip link to the CPU. */
  C2C,
  /** One PCIe switch. */
  PIX,
  /** Several PCIe switches. */
  PXB,
  /** A chip-to-chip link, then PCIe. */
  P2C,
  /** To a NIC through another GPU. */
  PXN,
  /** A host bridge. */
  PHB,
  /** Across NUMA nodes. */
  SYS;

  static PathType parse(String text) {
    if (!text.matches("[0-9]+")) {
      return valueOf(text.toUpperCase(Locale.ROOT));
    }
    List<PathType> numbered = List.of(LOC, PIX, PXB, PHB, SYS);
    return numbered.get(Math.min(Integer.parseInt(text), numbered.size() - 1));
  }

  /** Whether this path is no longer than a limit. */
  public boolean isWithin(PathType limit) {
    return compareTo(limit) <= 0;
  }
}
