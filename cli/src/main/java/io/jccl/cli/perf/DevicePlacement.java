package io.jccl.cli.perf;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.CudaDevice;
import io.jccl.JcclException;
import io.jccl.cuda.NcclInterop;
import io.jccl.cuda.abi.KernelLimits;
import io.jccl.os.Errors;
import io.jccl.os.HostInfo;
import io.jccl.settings.Settings;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.IntStream;

/**
 * Whether the test runs on the CPU or on GPUs, and with which kind of buffers.
 *
 * @param gpus the GPU of each rank of this process, or an empty list for the CPU
 * @param reason why this placement was chosen, for the table's header
 */
record DevicePlacement(List<CudaDevice> gpus, BufferKind buffers, String reason) {
  /** The values of {@code --device}. */
  enum DeviceOption {
    AUTO,
    CPU,
    CUDA
  }

  /**
   * Chooses the placement. All processes must call this, and either all get GPUs or all get the
   * CPU.
   */
  static DevicePlacement choose(PerfOptions options, Communicator processes) {
    DevicePlacement placement = find(options, processes);
    OptionValidator.refuseIf(
        options.graphLaunches > 0 && !placement.onGpu(),
        "-G (--cudagraph)",
        "the test runs on the CPU (" + placement.reason + ")");
    OptionValidator.refuseIf(
        options.defaultStream == 1
            && placement.gpus.stream().distinct().count() < options.ranksPerProcess(),
        "-y (--stream_null)",
        placement.onGpu()
            ? "ranks that share a GPU would wait for each other on its default stream"
            : "the CPU has no streams");
    OptionValidator.refuseIf(
        options.perIteration == 1 && placement.onGpu() && options.blocking == 0,
        "-I (--per_iter_timing)",
        "iterations are timed on the host, so a GPU needs -z 1, 2 or 3");
    return placement;
  }

  private static DevicePlacement find(PerfOptions options, Communicator processes) {
    if (options.device == DeviceOption.CPU) {
      return onCpu(options, "as requested");
    }
    Optional<String> cpuOnlyReason = findCpuOnlyReason(options);
    if (cpuOnlyReason.isPresent()) {
      OptionValidator.refuseIf(
          options.device == DeviceOption.CUDA, "--device cuda", cpuOnlyReason.get());
      return onCpu(options, cpuOnlyReason.get());
    }
    List<String> hosts = allGather(HostInfo.name(), processes);
    DevicePlacement local = tryGpus(options, hosts, processes.rank());
    List<String> errors = allGather(local.onGpu() ? "" : local.reason, processes);
    for (int process = 0; process < errors.size(); process++) {
      if (!errors.get(process).isEmpty()) {
        String error = (process == 0 ? "" : "process " + process + ": ") + errors.get(process);
        if (options.device == DeviceOption.CUDA) {
          throw Errors.cuda(error);
        }
        return onCpu(options, error);
      }
    }
    return local;
  }

  private static List<String> allGather(String local, Communicator processes) {
    return processes.allGatherBytes(local.getBytes(UTF_8)).stream()
        .map(bytes -> new String(bytes, UTF_8))
        .toList();
  }

  /**
   * Assigns GPUs to this process's ranks, or falls back to the CPU. As in nccl-tests, a machine's
   * ranks take its GPUs in order. Unlike there, the assignment wraps around if there are more ranks
   * than GPUs.
   */
  private static DevicePlacement tryGpus(PerfOptions options, List<String> hosts, int process) {
    int ranksPerProcess = options.ranksPerProcess();
    int first =
        ranksPerProcess * Collections.frequency(hosts.subList(0, process), hosts.get(process));
    // If there is no GPU, opening GPU 0 throws an exception that gives the reason.
    int count = Math.max(1, NcclInterop.deviceCount());
    try {
      List<CudaDevice> gpus =
          IntStream.range(first, first + ranksPerProcess)
              .mapToObj(i -> CudaDevice.of(i % count))
              .toList();
      checkKernelsCompile(gpus);
      boolean shared = ranksPerProcess * Collections.frequency(hosts, hosts.get(process)) > count;
      String reason = shared ? "more ranks than visible GPUs" : "a GPU for each rank";
      return new DevicePlacement(gpus, BufferKind.SHARED, reason);
    } catch (JcclException noCuda) {
      return onCpu(options, String.valueOf(noCuda.getMessage()).replaceAll("\\s+", " "));
    }
  }

  private static Optional<String> findCpuOnlyReason(PerfOptions options) {
    if (options.ranksPerProcess() > KernelLimits.MAX_RANKS) {
      return Optional.of("at most " + KernelLimits.MAX_RANKS + " ranks of a process run on GPUs");
    }
    if (options.buffers != null && options.buffers != BufferKind.SHARED) {
      return Optional.of("--buffers " + options.buffers + " is host memory");
    }
    return Optional.empty();
  }

  /** Throws if the kernels cannot be compiled. A tuning file is for the job, not for this check. */
  private static void checkKernelsCompile(List<CudaDevice> gpus) {
    List<Config> ranks =
        gpus.stream()
            .distinct()
            .map(gpu -> Config.builder().set(Settings.TUNING_FILE.name(), "").device(gpu).build())
            .toList();
    Communicator.initAll(ranks).forEach(Communicator::close);
  }

  private static DevicePlacement onCpu(PerfOptions options, String reason) {
    return new DevicePlacement(
        List.of(), Objects.requireNonNullElse(options.buffers, BufferKind.PLAIN), reason);
  }

  boolean onGpu() {
    return !gpus.isEmpty();
  }

  String deviceName() {
    return FlagConverters.lowerCaseName(onGpu() ? DeviceOption.CUDA : DeviceOption.CPU);
  }

  Optional<CudaDevice> gpuOf(int rank) {
    return onGpu() ? Optional.of(gpus.get(rank % gpus.size())) : Optional.empty();
  }
}
