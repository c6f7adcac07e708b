package io.jccl.bench;

import static io.jccl.DataType.FLOAT32;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.Buffer;
import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.CudaDevice;
import io.jccl.CudaStream;
import io.jccl.ReduceOp;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.util.ArrayList;
import java.util.List;

/**
 * Measures the start of 2 ranks that share GPU 0, as peers/nccl_init.cpp does: the milliseconds
 * until they exist, and until a first all-reduce is done, and the GPU memory of each. CUDA's
 * context, the streams and the buffers are the program's, so they are made first, without jccl.
 */
final class GpuInit {
  private static final int RANKS = 2;
  private static final int BYTES = 1 << 20;
  private static final int NON_BLOCKING = 1;

  private record Seat(long stream, long send, long recv) {}

  private final SymbolLookup driver = SymbolLookup.libraryLookup("libcuda.so.1", Arena.global());
  private final MemorySegment answer = Arena.global().allocate(JAVA_LONG, 2);

  void main() throws Throwable {
    call("cuInit", 0, 0);
    call("cuCtxSetCurrent", ask("cuDevicePrimaryCtxRetain", 0), 0);
    List<Seat> seats = new ArrayList<>();
    for (int rank = 0; rank < RANKS; rank++) {
      long stream = ask("cuStreamCreate", NON_BLOCKING);
      seats.add(new Seat(stream, ask("cuMemAlloc_v2", BYTES), ask("cuMemAlloc_v2", BYTES)));
    }
    double before = freeMegabytes();

    long start = System.nanoTime();
    CudaDevice gpu = CudaDevice.of(0);
    List<Communicator> ranks = Communicator.initAll(RANKS, Config.builder().device(gpu).build());
    long init = System.nanoTime() - start;

    for (int rank = 0; rank < RANKS; rank++) {
      Pattern.input(FLOAT32, rank).write(view(gpu, seats.get(rank).send));
    }
    start = System.nanoTime();
    Threads.runEach(ranks, comm -> sum(gpu, comm, seats.get(comm.rank())));
    long firstCall = System.nanoTime() - start;

    double taken = before - freeMegabytes();
    for (Seat seat : seats) {
      Pattern.reduced(FLOAT32, Reduction.SUM, RANKS).check(view(gpu, seat.recv), "the first call");
    }
    Report.line("init", init / 1e6);
    Report.line("result", (init + firstCall) / 1e6);
    Report.line("memory", taken / RANKS);
    ranks.forEach(Communicator::close);
  }

  private static void sum(CudaDevice gpu, Communicator comm, Seat seat) {
    CudaStream stream = gpu.wrapStream(seat.stream);
    comm.on(stream).allReduce(view(gpu, seat.send), view(gpu, seat.recv), ReduceOp.SUM);
    stream.synchronize();
  }

  private static Buffer view(CudaDevice gpu, long address) {
    return gpu.wrap(address, FLOAT32, BYTES / Float.BYTES);
  }

  private double freeMegabytes() throws Throwable {
    return ask("cuMemGetInfo_v2", answer.address() + Long.BYTES) / (double) (1 << 20);
  }

  /** What a function of the driver stores through its first argument. */
  private long ask(String function, long second) throws Throwable {
    call(function, answer.address(), second);
    return answer.get(JAVA_LONG, 0);
  }

  private void call(String function, long first, long second) throws Throwable {
    FunctionDescriptor signature = FunctionDescriptor.of(JAVA_INT, JAVA_LONG, JAVA_LONG);
    MemorySegment address = driver.findOrThrow(function);
    int status =
        (int) Linker.nativeLinker().downcallHandle(address, signature).invokeExact(first, second);
    if (status != 0) {
      throw new IllegalStateException(function + " gave " + status);
    }
  }
}
