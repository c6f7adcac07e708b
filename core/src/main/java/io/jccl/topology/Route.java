package io.jccl.topology;

import io.jccl.settings.PathType;
import java.util.Comparator;

/** The path between two devices: a cell of {@code nvidia-smi topo -m}. Nearer paths sort first. */
public record Route(RouteKind kind, int nvLinks) implements Comparable<Route> {
  /** The path types under {@code nvidia-smi}'s names, nearest first. */
  public enum RouteKind {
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

  static Route of(RouteKind kind) {
    return new Route(kind, 0);
  }

  /**
   * Returns the path through the PCIe tree between two devices that are plugged into these nodes.
   */
  static Route between(PcieNode a, PcieNode b) {
    return of(
        switch (a.commonAncestor(b).kind()) {
          case MACHINE -> RouteKind.SYS;
          case NUMA_NODE, HOST_BRIDGE -> RouteKind.PHB;
          case SWITCH -> a.equals(b) ? RouteKind.PIX : RouteKind.PXB;
        });
  }

  public boolean isNvLink() {
    return kind == RouteKind.NV;
  }

  /** Returns the corresponding path type of NCCL. */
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
   * Returns a cost that breaks ties in bandwidth. NVLink costs nothing, and each farther path type
   * costs twice as much as the one before it.
   */
  public int cost() {
    return kind.compareTo(RouteKind.NV) <= 0 ? 0 : 1 << kind.ordinal();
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
