package io.jccl.topology;

import io.jccl.settings.PathType;
import java.util.Comparator;

/** The path between two devices: a cell of {@code nvidia-smi topo -m}. Nearer ones sort first. */
public record Route(Kind kind, int nvLinks) implements Comparable<Route> {
  /** By {@code nvidia-smi}'s names, nearest first. */
  public enum Kind {
    X,
    NV,
    C2C,
    PIX,
    PXB,
    PHB,
    NODE,
    SYS
  }

  private static final Comparator<Route> ORDER =
      Comparator.comparing(Route::kind).thenComparing(route -> -route.nvLinks);

  static Route of(Kind kind) {
    return new Route(kind, 0);
  }

  /** The path through the PCIe tree between two devices that are plugged into these hubs. */
  static Route between(PcieNode a, PcieNode b) {
    return of(
        switch (a.meet(b).kind()) {
          case MACHINE -> Kind.SYS;
          case NUMA_NODE, HOST_BRIDGE -> Kind.PHB;
          case SWITCH -> a.equals(b) ? Kind.PIX : Kind.PXB;
        });
  }

  public boolean isNvLink() {
    return kind == Kind.NV;
  }

  /** NCCL's name for it. */
  public PathType pathType() {
    return switch (kind) {
      case X -> PathType.LOC;
      case NV -> PathType.NVL;
      case C2C -> PathType.C2C;
      case PIX -> PathType.PIX;
      case PXB -> PathType.PXB;
      case PHB, NODE -> PathType.PHB;
      case SYS -> PathType.SYS;
    };
  }

  /**
   * Breaks ties in bandwidth. Any PCIe hop costs more than NVLink, and each kind twice the last.
   */
  public int cost() {
    return kind.compareTo(Kind.NV) <= 0 ? 0 : 1 << kind.ordinal();
  }

  @Override
  public int compareTo(Route other) {
    return ORDER.compare(this, other);
  }

  @Override
  public String toString() {
    return isNvLink() ? "NV" + nvLinks : kind.name();
  }
}
