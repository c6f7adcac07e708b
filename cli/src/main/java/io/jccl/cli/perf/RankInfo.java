package io.jccl.cli.perf;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.jccl.Communicator;
import io.jccl.CudaDevice;
import io.jccl.os.HostInfo;
import java.util.List;

/** Where a rank runs, as listed in the table's header. {@code bus} is "cpu" or "cuda". */
record RankInfo(int rank, long pid, String host, int device, String bus, String model) {
  private static final String SEPARATOR = "\0";

  /** Returns the information of all ranks on every rank. */
  static List<RankInfo> gather(Communicator comm, DevicePlacement placement) {
    int rank = comm.rank();
    RankInfo local =
        placement
            .gpuOf(rank)
            .map(gpu -> onGpu(rank, gpu))
            .orElse(new RankInfo(rank, HostInfo.PID, HostInfo.name(), 0, "cpu", cpuModel()));
    return comm.allGatherBytes(local.encode()).stream().map(RankInfo::decode).toList();
  }

  private static RankInfo onGpu(int rank, CudaDevice gpu) {
    return new RankInfo(rank, HostInfo.PID, HostInfo.name(), gpu.ordinal(), "cuda", gpu.toString());
  }

  private static String cpuModel() {
    return System.getProperty("os.arch")
        + ", "
        + Runtime.getRuntime().availableProcessors()
        + " cores";
  }

  private byte[] encode() {
    return String.join(SEPARATOR, "" + rank, "" + pid, host, "" + device, bus, model)
        .getBytes(UTF_8);
  }

  private static RankInfo decode(byte[] bytes) {
    String[] fields = new String(bytes, UTF_8).split(SEPARATOR, -1);
    return new RankInfo(
        Integer.parseInt(fields[0]),
        Long.parseLong(fields[1]),
        fields[2],
        Integer.parseInt(fields[3]),
        fields[4],
        fields[5]);
  }
}
