package io.jccl.bench;

import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.CudaDevice;
import io.jccl.DataType;
import java.io.IOException;
import java.util.List;
import java.util.Locale;
import java.util.Scanner;

/**
 * Times ranks that share GPU 0, as peers/nccl_perf.cpp does. The argument is the number of ranks,
 * which are threads; with none, this process is one rank of a job. Each line of standard input is:
 *
 * <pre>
 * STREAM COLLECTIVE TYPE BYTES...      microseconds a call
 * </pre>
 */
final class GpuTimer {
  private GpuTimer() {}

  static void main(String[] args) throws IOException {
    CudaDevice device = CudaDevice.of(0);
    Config config = Config.builder().device(device).build();
    List<Communicator> comms =
        args.length == 0
            ? List.of(Communicator.fromEnvironment(config))
            : Communicator.initAll(Integer.parseInt(args[0]), config);
    List<GpuRank> ranks = comms.stream().map(comm -> new GpuRank(comm, device)).toList();
    for (String line = IO.readln(); line != null; line = IO.readln()) {
      answer(new Scanner(line.toUpperCase(Locale.ROOT)), ranks);
      Report.end();
    }
    comms.forEach(Communicator::close);
  }

  private static void answer(Scanner request, List<GpuRank> ranks) throws IOException {
    GpuRank.Stream stream = GpuRank.Stream.valueOf(request.next());
    Collective collective = Collective.valueOf(request.next());
    DataType type = DataType.valueOf(request.next());
    Workload workload = new Workload(collective, Memory.SHARED, type, Reduction.SUM);
    ranks.forEach(rank -> rank.turnTo(workload, stream));
    Threads.runEach(ranks, GpuRank::warmUp);
    while (request.hasNext()) {
      long bytes = request.nextLong();
      Jit.awaitIdle();
      Report.line(bytes, Threads.runAll(ranks, rank -> rank.microseconds(bytes)).getFirst());
    }
    Jit.awaitIdle(); // The peer that is timed next gets quiet cores.
  }
}
