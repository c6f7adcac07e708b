package io.jccl.topology;

/**
 * A GPU in a topology.
 *
 * @param number the index that {@code nvidia-smi} and NCCL's files use, which may differ from
 *     CUDA's
 * @param model empty if unknown
 * @param sm 80 for compute capability 8.0; 0 if unknown
 * @param switchLinks how many of its NVLinks lead to NVSwitches
 */
public record Gpu(
    int number, String busId, PcieNode node, PcieLink pcie, String model, int sm, int switchLinks)
    implements PcieDevice {
  @Override
  public String label() {
    return "GPU" + number;
  }

  /** Returns the GB/s of one NVLink in one direction, from NVIDIA's data sheets; 0 if unknown. */
  public double nvLinkRate() {
    return nvLinkRate(sm);
  }

  /** Returns the rate of one NVLink for a compute capability; 0 if unknown. */
  public static double nvLinkRate(int sm) {
    return switch (sm) {
      case 60 -> 20;
      case 70, 75, 80, 90 -> 25;
      case 86 -> 14.0625;
      case 100, 103 -> 50;
      default -> 0;
    };
  }
}
