package io.jccl.spark;

import io.jccl.CudaDevice;
import java.util.List;
import java.util.Optional;
import org.apache.spark.TaskContext;
import org.jspecify.annotations.Nullable;

/** Converts the address of the GPU that Spark assigned into a CUDA device ordinal. */
final class AssignedGpu {
  private AssignedGpu() {}

  /** Returns the task's GPU, or the first one if it has several. */
  static Optional<CudaDevice> of(TaskContext task) {
    return Optional.ofNullable(task.resourcesJMap().get("gpu"))
        .flatMap(gpus -> List.of(gpus.addresses()).stream().findFirst())
        .map(address -> CudaDevice.of(ordinal(address, System.getenv("CUDA_VISIBLE_DEVICES"))));
  }

  /**
   * Discovery scripts use nvidia-smi, which numbers all GPUs, while CUDA numbers only the visible
   * ones.
   */
  static int ordinal(String address, @Nullable String visible) {
    int position = visible == null ? -1 : List.of(visible.strip().split(" *, *")).indexOf(address);
    if (position >= 0) {
      return position;
    }
    if (!address.matches("[0-9]{1,4}")) {
      throw new IllegalArgumentException(
          "Spark assigned the GPU %s; expected a number, or an entry of CUDA_VISIBLE_DEVICES"
              .formatted(address));
    }
    return Integer.parseInt(address);
  }
}
