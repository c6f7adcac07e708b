package io.jccl.cli.perf;

import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.CudaDevice;
import io.jccl.JcclException;
import io.jccl.cuda.KernelSource;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;

/**
 * Where the test runs.
 *
 * @param gpus those that the ranks go round; none for the CPU
 * @param reason why, for the header
 */
record Placement(List<CudaDevice> gpus, BufferKind buffers, String reason) {
  /** The values of {@code --device}. */
  enum Wish {
    AUTO,
    CPU,
    CUDA
  }

  static Placement choose(Options options, int processes) {
    Placement placement = find(options, processes);
    Rules.refuseIf(
        options.defaultStream == 1 && placement.gpus.size() < options.ranksPerProcess(),
        "-y (--stream_null)",
        placement.onGpu()
            ? "ranks that share a GPU would wait for each other on its default stream"
            : "the CPU has no streams");
    Rules.refuseIf(
        options.perIteration == 1 && placement.onGpu() && options.blocking == 0,
        "-I (--per_iter_timing)",
        "iterations are timed on the host, so a GPU needs -z 1, 2 or 3");
    return placement;
  }

  private static Placement find(Options options, int processes) {
    if (options.device == Wish.CPU) {
      return onCpu(options, "as asked");
    }
    Optional<String> obstacle = obstacleToGpu(options, processes);
    if (obstacle.isPresent()) {
      Rules.refuseIf(options.device == Wish.CUDA, "--device cuda", obstacle.get());
      return onCpu(options, obstacle.get());
    }
    try {
      List<CudaDevice> gpus = firstGpus(options.ranksPerProcess());
      tryOut(gpus);
      String sharing =
          gpus.size() < options.ranksPerProcess() ? "ranks share a GPU" : "a GPU for each rank";
      return new Placement(gpus, BufferKind.SHARED, sharing);
    } catch (JcclException noCuda) {
      if (options.device == Wish.CUDA) {
        throw noCuda;
      }
      return onCpu(options, String.valueOf(noCuda.getMessage()).replaceAll("\\s+", " "));
    }
  }

  private static Optional<String> obstacleToGpu(Options options, int processes) {
    if (options.collective != Collective.ALL_REDUCE) {
      return Optional.of("only all_reduce runs on a GPU");
    }
    if (processes > 1) {
      return Optional.of("ranks on GPUs must be threads of one process");
    }
    if (options.ranksPerProcess() > KernelSource.MAX_RANKS) {
      return Optional.of("at most " + KernelSource.MAX_RANKS + " ranks run on GPUs");
    }
    if (options.buffers != null && options.buffers != BufferKind.SHARED) {
      return Optional.of("--buffers " + options.buffers + " is host memory");
    }
    return Optional.empty();
  }

  private static List<CudaDevice> firstGpus(int most) {
    List<CudaDevice> gpus = new ArrayList<>(List.of(CudaDevice.of(0)));
    try {
      while (gpus.size() < most) {
        gpus.add(CudaDevice.of(gpus.size()));
      }
      return gpus;
    } catch (IllegalArgumentException pastTheLast) {
      return gpus;
    }
  }

  /** Throws if the kernels cannot be compiled, or the GPUs cannot reach each other. */
  private static void tryOut(List<CudaDevice> gpus) {
    List<Config> ranks = gpus.stream().map(gpu -> Config.builder().device(gpu).build()).toList();
    Communicator.initAll(ranks).forEach(Communicator::close);
  }

  private static Placement onCpu(Options options, String reason) {
    return new Placement(
        List.of(), Objects.requireNonNullElse(options.buffers, BufferKind.PLAIN), reason);
  }

  boolean onGpu() {
    return !gpus.isEmpty();
  }

  String deviceName() {
    return Syntax.word(onGpu() ? Wish.CUDA : Wish.CPU);
  }

  Optional<CudaDevice> gpuOf(int rank) {
    return onGpu() ? Optional.of(gpus.get(rank % gpus.size())) : Optional.empty();
  }
}
