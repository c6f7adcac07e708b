package io.jccl.reduce;

import com.sun.management.ThreadMXBean;
import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import io.jccl.reduce.ReductionCase.OperandKind;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.management.ManagementFactory;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;

/**
 * The child JVM of {@link CompiledKernelsTest}. For each argument, such as {@code
 * FLOAT32,SUM,2,NATIVE}, it lets the warm-up finish and checks the results. Then it prints which
 * kernels are selected, and whether they allocate for any scope or length. A kernel that falls back
 * to the interpreter allocates its vectors on the heap.
 */
final class CompiledKernelsMain {
  private static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();
  private static final int MAX_COUNT = 40_000;

  /** The JVM itself allocates in a few calls, when it links a path or hands a method to the JIT. */
  private static final int LINKING_CALLS = 10;

  private final Random random = new Random(2);
  private final List<VectorKernel> passes = new ArrayList<>();
  private final String name;
  private final DataType type;
  private final ReduceOpKind op;
  private final int ranks;
  private final OperandKind operandKind;
  private final Reducer reducer;

  private CompiledKernelsMain(String name) {
    this.name = name;
    String[] parts = name.split(",", -1);
    type = DataType.valueOf(parts[0]);
    op = ReduceOpKind.valueOf(parts[1]);
    ranks = Integer.parseInt(parts[2]);
    operandKind = OperandKind.valueOf(parts[3]);
    reducer = new Reducer(ranks, VectorKernel.IS_SUPPORTED ? this::kernelInDemand : null);
  }

  public static void main(String[] args) throws IOException, InterruptedException {
    Reducer.checkVectorModule();
    Reducer.checkVectorModule();
    List<CompiledKernelsMain> cases = List.of(args).stream().map(CompiledKernelsMain::new).toList();
    for (CompiledKernelsMain testCase : cases) {
      testCase.check();
      awaitWarmUp();
      testCase.check();
    }
    // Report last, so that any deoptimization from loading the classes of other types and scopes
    // has happened.
    for (CompiledKernelsMain testCase : cases) {
      testCase.report();
    }
  }

  static void awaitWarmUp() throws InterruptedException {
    for (Thread thread : Thread.getAllStackTraces().keySet()) {
      if (thread.getName().equals("jccl-warm-up")) {
        thread.join();
      }
    }
  }

  private VectorKernel kernelInDemand(KernelSpec spec) {
    passes.add(VectorKernel.of(spec));
    if (!passes.getLast().isAdopted()) {
      passes.getLast().allowRetry();
    }
    return passes.getLast();
  }

  private void check() {
    ReductionCase.withEdgeCases(type, op, ranks, 5000, random).check(reducer, operandKind);
    if (ranks == 2 && type.byteSize() < Float.BYTES) {
      ReductionCase.exhaustive(type, op, random).check(reducer, operandKind);
    }
  }

  private void report() throws IOException {
    boolean vector = !passes.isEmpty() && passes.stream().allMatch(VectorKernel::isAdopted);
    int allocating = 0;
    try (Arena confined = Arena.ofConfined();
        Arena shared = Arena.ofShared()) {
      List<MemorySegment> memory = memory(confined, shared);
      for (int call = 0; call < 1500; call++) {
        MemorySegment peers = memory.get(random.nextInt(memory.size()));
        MemorySegment own = memory.get(random.nextInt(memory.size()));
        MemorySegment out = memory.get(random.nextInt(memory.size()));
        int count = 1 + random.nextInt(call % 20 == 0 ? MAX_COUNT - 64 : 600);
        for (int rank = 0; rank < ranks; rank++) {
          reducer.setInput(rank, rank == 0 ? own.asReadOnly() : peers, random.nextInt(64), 1);
        }
        long before = THREADS.getCurrentThreadAllocatedBytes();
        reducer.reduce(type, op, out, 0, count);
        allocating += THREADS.getCurrentThreadAllocatedBytes() > before ? 1 : 0;
      }
    }
    String garbage = allocating <= LINKING_CALLS ? "" : ", allocating in " + allocating + " calls";
    System.out.println(name + (vector ? " vector" : " array") + garbage);
  }

  private List<MemorySegment> memory(Arena confined, Arena shared) throws IOException {
    int bytes = MAX_COUNT * type.byteSize();
    if (operandKind == OperandKind.ARRAY) {
      return List.of(KernelSpec.newArray(type, MAX_COUNT));
    } else if (operandKind == OperandKind.FOREIGN) {
      return List.of(MemorySegment.ofArray(new char[bytes / 2]));
    }
    Path path = Files.createTempFile("jccl", ".mapped");
    try (FileChannel file =
        FileChannel.open(
            path,
            StandardOpenOption.READ,
            StandardOpenOption.WRITE,
            StandardOpenOption.DELETE_ON_CLOSE)) {
      return List.of(
          confined.allocate(bytes),
          shared.allocate(bytes),
          Arena.ofAuto().allocate(bytes),
          Arena.global().allocate(bytes),
          file.map(FileChannel.MapMode.READ_WRITE, 0, bytes, shared));
    }
  }
}
