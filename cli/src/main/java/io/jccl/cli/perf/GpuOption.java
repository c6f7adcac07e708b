package io.jccl.cli.perf;

import io.jccl.Communicator;
import io.jccl.CudaDevice;
import java.util.Optional;
import java.util.function.Consumer;
import picocli.CommandLine.Option;

/** The {@code --device} flag of {@code jccl tune}, which assigns GPUs as {@code jccl perf} does. */
public final class GpuOption {
  @Option(
      names = "--device",
      paramLabel = "DEVICE",
      converter = FlagConverters.DeviceConverter.class,
      description =
          "What to time: cpu for host memory only, cuda for GPU memory too, or auto, which is cuda"
              + " if every rank has a GPU. Default: auto.")
  DevicePlacement.DeviceOption device = DevicePlacement.DeviceOption.AUTO;

  /**
   * Returns this rank's GPU. All ranks must call this, and either all get one or none does.
   *
   * @param onNoGpu gets the reason if none does
   */
  public Optional<CudaDevice> choose(Communicator ranks, Consumer<String> onNoGpu) {
    PerfOptions options = new PerfOptions();
    options.device = device;
    DevicePlacement placement = DevicePlacement.choose(options, ranks);
    if (!placement.onGpu()) {
      onNoGpu.accept(placement.reason());
    }
    return placement.gpuOf(0);
  }
}
