package io.jccl.bench;

import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.UniqueId;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Some ranks of a large job, as threads that each claim a host of their own. Prints the seconds for
 * init and for a first all-reduce, and a rank's mean sockets and megabytes.
 *
 * <p>Arguments: the job's size, the first rank here, the rank after the last, and a named pipe
 * through which the process with rank 0 sends the job's id to the other one.
 */
final class ManyRanks {
  private ManyRanks() {}

  static void main(String[] args) throws IOException {
    int size = Integer.parseInt(args[0]);
    int first = Integer.parseInt(args[1]);
    int count = Integer.parseInt(args[2]) - first;
    Path pipe = Path.of(args[3]);
    MemoryUse memoryBefore = MemoryUse.now();
    long socketsBefore = sockets();
    UniqueId id = first == 0 ? sendNewId(pipe) : UniqueId.parse(Files.readString(pipe));

    long start = System.nanoTime();
    List<Communicator> ranks =
        Threads.runAll(
            IntStream.range(first, first + count).boxed().toList(), rank -> join(size, id, rank));
    long joined = System.nanoTime();
    Threads.runAll(ranks, comm -> allReduce(comm, 8));
    Report.line("init", (joined - start) / 1e9);
    Report.line("all_reduce", (System.nanoTime() - joined) / 1e9);

    // A large call may take other links than a small one.
    Threads.runAll(ranks, comm -> allReduce(comm, 1 << 20));
    MemoryUse use = MemoryUse.now().minus(memoryBefore);
    Report.line("sockets", (double) (sockets() - socketsBefore) / count);
    Report.line(
        "memory", (use.heap() + use.segments() + use.shared()) / MemoryUse.MEGABYTE / count);

    // Nobody leaves while another process still counts.
    Threads.runAll(ranks, comm -> allReduce(comm, 8)).forEach(Communicator::close);
  }

  private static UniqueId sendNewId(Path pipe) throws IOException {
    UniqueId id = UniqueId.create();
    Files.writeString(pipe, id.toString());
    return id;
  }

  private static Communicator join(int size, UniqueId id, int rank) {
    Config config = Config.builder().set("NCCL_HOSTID", "host" + rank).build();
    return Communicator.initRank(size, id, rank, config);
  }

  private static Communicator allReduce(Communicator comm, long bytes) {
    try (Trial trial = new Trial(comm, Workload.PLAIN_ALL_REDUCE, bytes)) {
      trial.check();
    }
    return comm;
  }

  private static long sockets() throws IOException {
    try (Stream<Path> descriptors = Files.list(Path.of("/proc/self/fd"))) {
      return descriptors.filter(ManyRanks::isSocket).count();
    }
  }

  private static boolean isSocket(Path descriptor) {
    try {
      return Files.readSymbolicLink(descriptor).toString().startsWith("socket:");
    } catch (NoSuchFileException closedMeanwhile) {
      return false;
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
