package io.jccl.chaos;

/** Where a run's buffers are. The GPU is the emulator's. */
enum MemoryKind {
  HOST("host memory"),
  GPU("GPU memory"),
  GPU_ON_STREAMS("GPU memory on streams");

  private final String description;

  MemoryKind(String description) {
    this.description = description;
  }

  @Override
  public String toString() {
    return description;
  }
}
