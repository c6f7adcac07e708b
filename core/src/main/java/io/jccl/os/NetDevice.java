package io.jccl.os;

/**
 * A device of a {@link NetPlugin}.
 *
 * @param pciPath its folder under {@code /sys}; empty if it has none
 * @param memoryKinds the kinds of memory that it can register, as a mask
 * @param megabits its speed in megabits per second
 * @param needsKernelCode whether it relies on code in NCCL's kernels to unpack what it receives
 * @param maxMessageBytes the length of the longest message that it takes
 */
public record NetDevice(
    int index,
    String name,
    String pciPath,
    int memoryKinds,
    int megabits,
    boolean needsKernelCode,
    int maxMessageBytes) {
  public static final int HOST_MEMORY = 1;
  public static final int GPU_MEMORY = 2;
  public static final int DMA_BUF = 4;

  public boolean supports(int memoryKind) {
    return (memoryKinds & memoryKind) != 0;
  }

  /** Returns its PCI address, or an empty text. A path may go on below the PCI device. */
  public String busId() {
    String busId = "";
    for (String part : pciPath.split("/", -1)) {
      busId = part.matches("\\p{XDigit}{4,8}:\\p{XDigit}{2}:\\p{XDigit}{2}\\.\\d") ? part : busId;
    }
    return busId;
  }

  @Override
  public String toString() {
    String memory = supports(DMA_BUF) ? "host, GPU and dma-buf" : "host and GPU";
    return "[%d]%s (%s, %s%s memory)"
        .formatted(
            index,
            name,
            megabits % 1000 == 0 ? megabits / 1000 + " Gb/s" : megabits + " Mb/s",
            busId().isEmpty() ? "" : busId() + ", ",
            supports(GPU_MEMORY) ? memory : "host");
  }
}
