package io.jccl.cuda;

import static io.jccl.DataType.INT32;
import static io.jccl.ReduceOp.SUM;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.Buffer;
import io.jccl.Collectives;
import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.CudaDevice;
import io.jccl.CudaStream;
import io.jccl.DataType;
import io.jccl.ReduceOp;
import io.jccl.call.CallKind;
import io.jccl.program.FifoAccess;
import io.jccl.testing.LoopbackMachines;
import io.jccl.testing.ThreadRanks;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.SplittableRandom;
import java.util.function.Consumer;
import java.util.function.LongFunction;
import java.util.stream.IntStream;

/**
 * Makes each call twice, on host buffers and on GPU buffers with the same contents, and compares
 * all bytes, including those around the buffers. The host's own results are tested elsewhere.
 */
final class HostComparison implements AutoCloseable {
  private static final int MARGIN = 5;

  /** Makes some calls, on buffers that it requests by their element count. */
  interface Calls {
    void make(Collectives on, LongFunction<Buffer> buffers);
  }

  private final Communicator comm;
  private final CudaStream stream;
  private final int rank;
  private final int size;
  private final SplittableRandom random;
  private int rounds;

  DataType type = DataType.INT32;
  ReduceOp op = SUM;

  /**
   * Whether to use values whose reduction rounds. Otherwise they are so small that every order of
   * reduction is exact.
   */
  boolean rounding;

  /** The memory that the GPU's buffers are cut from. If it is null, the rank allocates each. */
  UserMemory memory;

  HostComparison(Communicator comm, CudaDevice device) {
    this.comm = comm;
    stream = device.newStream();
    rank = comm.rank();
    size = comm.size();
    random = new SplittableRandom(rank);
  }

  static Config config(int ordinal, String settings) {
    Config.Builder config = Config.builder().device(CudaDevice.of(ordinal));
    LoopbackMachines.config(settings).settings().forEach(config::set);
    return config.build();
  }

  /**
   * Runs ranks of this process on GPU 0. {@code layout} has a letter for each rank that names its
   * machine.
   */
  static void inThreads(String layout, String settings, ThreadRanks.Body<Communicator> body) {
    List<Config> configs =
        layout
            .chars()
            .mapToObj(host -> config(0, "NCCL_HOSTID=" + (char) host + " " + settings))
            .toList();
    ThreadRanks.runConcurrently(
        Thread.ofPlatform(), Communicator.initAll(configs), ThreadRanks.thenClose(body));
  }

  /** Runs a comparison on each rank of {@link #inThreads}. */
  static void run(String layout, String settings, Consumer<HostComparison> body) {
    inThreads(
        layout,
        settings,
        comm -> {
          try (HostComparison comparison = new HostComparison(comm, CudaDevice.of(0))) {
            body.accept(comparison);
          }
        });
  }

  /**
   * Runs two rings among three machines, for several batches. They only end if a FIFO's link moves
   * messages into all of the receiver's slots while the sender's slots are full again.
   */
  static void fillSlotsAtBothEnds(String settings) {
    int count = 100_000;
    run(
        "abc",
        "NCCL_ALGO=Ring NCCL_BUFFSIZE=65536 " + settings,
        comparison -> {
          assertThat(comparison.fifosOf(CallKind.ALL_REDUCE, 4L * count))
              .as("the sends of two rings")
              .filteredOn(FifoAccess::sends)
              .hasSize(8);
          comparison.reductions(count);
        });
  }

  /** Runs a comparison on each rank, with buffers from the rank's entry of {@code memory}. */
  static void run(GpuRanks ranks, List<UserMemory> memory, Consumer<HostComparison> body) {
    ThreadRanks.runThreads(
        ranks.size(),
        rank -> {
          try (var comparison =
              new HostComparison(ranks.rank(rank), ranks.internals(rank).device())) {
            comparison.memory = memory.get(rank);
            body.accept(comparison);
          }
        });
  }

  int rank() {
    return rank;
  }

  List<FifoAccess> fifosOf(CallKind kind, long bytes) {
    return new RankInternals(comm).fifosOf(kind, bytes);
  }

  void everything(long... counts) {
    for (long count : counts) {
      reductions(count);
      copies(count);
      transfers(count);
    }
  }

  void reductions(long n) {
    int root = (int) (n % size);
    compare("allReduce " + n, (on, b) -> on.allReduce(b.apply(n), b.apply(n), op));
    compare(
        "reduce " + n,
        (on, b) -> on.reduce(b.apply(n), rank == root ? b.apply(n) : null, op, root));
    compare("reduceScatter " + n, (on, b) -> on.reduceScatter(b.apply(n * size), b.apply(n), op));
    compare(
        "reductions in place " + n,
        (on, b) -> {
          Buffer one = b.apply(n);
          Buffer other = b.apply(n);
          on.allReduce(one, one, op);
          on.reduce(other, other, op, root);
        });
  }

  void copies(long n) {
    int root = (int) ((n + 1) % size);
    compare(
        "broadcast " + n,
        (on, b) -> on.broadcast(rank == root ? b.apply(n) : null, b.apply(n), root));
    compare("allGather " + n, (on, b) -> on.allGather(b.apply(n), b.apply(n * size)));
    compare("allToAll " + n, (on, b) -> on.allToAll(b.apply(n * size), b.apply(n * size)));
    compare("gather " + n, (on, b) -> on.gather(b.apply(n), b.apply(n * size), root));
    compare("scatter " + n, (on, b) -> on.scatter(b.apply(n * size), b.apply(n), root));
    compare(
        "a group in place " + n,
        (on, b) ->
            on.group(
                group -> {
                  Buffer data = b.apply(n);
                  Buffer all = b.apply(n * size);
                  group.broadcast(data, data, root);
                  group.barrier();
                  group.allGather(all.slice(rank * n, n), all);
                }));
    compare(
        "uneven " + n,
        (on, b) ->
            on.allToAll(
                IntStream.range(0, size)
                    .mapToObj(to -> b.apply(n * ((rank + 2 * to) % 3)))
                    .toList(),
                IntStream.range(0, size)
                    .mapToObj(from -> b.apply(n * ((from + 2 * rank) % 3)))
                    .toList()));
  }

  void transfers(long n) {
    int next = (rank + 1) % size;
    int previous = (rank + size - 1) % size;
    compare(
        "two for each peer " + n,
        (on, b) ->
            on.group(
                group -> {
                  for (int i = 0; i < 2 * size; i++) {
                    group.recv(b.apply(n + i / size), i % size);
                    group.send(b.apply(n + i / size), i % size);
                  }
                }));
    compare(
        "a shift beside a sum " + n,
        (on, b) ->
            on.group(
                group -> {
                  group.send(b.apply(n), next);
                  group.allReduce(b.apply(n), b.apply(n), op);
                  group.recv(b.apply(n), previous);
                }));
    compare(
        "a chain " + n,
        (on, b) -> {
          Buffer data = b.apply(n);
          if (rank > 0) {
            on.recv(data, previous);
          }
          if (next > 0) {
            on.send(data, next);
          }
        });
  }

  /**
   * Compares the results of some calls. The GPU's calls are blocking in every third round, and
   * otherwise go on a stream, which starts private and is soon exposed.
   */
  void compare(String what, Calls calls) {
    List<Buffer> onHost = new ArrayList<>();
    List<byte[]> before = new ArrayList<>();
    int offset = rounds % 2 == 0 ? 0 : 1 + rank % 3;
    calls.make(
        comm,
        count -> {
          Buffer host = filled(count + MARGIN);
          onHost.add(host);
          before.add(GpuRanks.bytes(host));
          return host.slice(offset, count);
        });
    List<Buffer> onGpu = onHost.stream().map(host -> allocate(host.count())).toList();
    for (int i = 0; i < onGpu.size(); i++) {
      GpuRanks.write(before.get(i), onGpu.get(i));
    }
    Iterator<Buffer> next = onGpu.iterator();
    calls.make(
        rounds++ % 3 == 0 ? comm : comm.on(stream), count -> next.next().slice(offset, count));
    stream.synchronize();
    for (int i = 0; i < onGpu.size(); i++) {
      assertThat(Arrays.mismatch(GpuRanks.bytes(onGpu.get(i)), GpuRanks.bytes(onHost.get(i))))
          .as(
              "%s of %s by %s: the first wrong byte in buffer %d of rank %d",
              what, type, op, i, rank)
          .isEqualTo(-1);
    }
    onGpu.forEach(Buffer::close);
    if (memory != null) {
      memory.rewind();
    }
  }

  private Buffer allocate(long count) {
    return memory == null ? comm.allocate(type, count) : memory.take(type, count);
  }

  private Buffer filled(long count) {
    MemorySegment segment = Arena.ofAuto().allocate(count * type.byteSize(), 8);
    for (long i = 0; i < count; i++) {
      float value = rounding ? random.nextFloat(-2, 2) : 1 << random.nextInt(2);
      switch (type) {
        case FLOAT64 -> segment.setAtIndex(JAVA_DOUBLE, i, value * (rounding ? Math.PI : 1));
        case FLOAT32 -> segment.setAtIndex(JAVA_FLOAT, i, value);
        case FLOAT16 -> segment.setAtIndex(JAVA_SHORT, i, Float.floatToFloat16(value));
        case BFLOAT16 ->
            segment.setAtIndex(JAVA_SHORT, i, (short) (Float.floatToRawIntBits(value) >> 16));
        case INT64, UINT64 -> segment.setAtIndex(JAVA_LONG, i, random.nextLong() >>> 8);
        case INT32, UINT32 -> segment.setAtIndex(JAVA_INT, i, random.nextInt() >>> 8);
        case FLOAT8_E4M3, FLOAT8_E5M2 -> {
          int one = type == DataType.FLOAT8_E4M3 ? 0x38 : 0x3c;
          int two = 0x40;
          segment.setAtIndex(
              JAVA_BYTE, i, (byte) (rounding ? random.nextInt(two) : value == 1 ? one : two));
        }
        case INT8, UINT8 -> segment.setAtIndex(JAVA_BYTE, i, (byte) random.nextInt(16));
      }
    }
    return Buffer.of(segment, type);
  }

  @Override
  public void close() {
    stream.close();
  }
}
