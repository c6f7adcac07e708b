package io.jccl.cuda.abi;

import static io.jccl.cuda.abi.Structs.OPERANDS;
import static io.jccl.cuda.abi.Structs.SELF_TEST_ARGS;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import io.jccl.DataType;
import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.call.ReduceOpKind;
import io.jccl.cuda.driver.CudaDriver;
import io.jccl.cuda.driver.DeviceRegion;
import io.jccl.cuda.driver.GpuContext;
import io.jccl.cuda.driver.KernelCompiler;
import io.jccl.cuda.driver.KernelLauncher;
import io.jccl.cuda.driver.PinnedMemoryPool;
import io.jccl.os.Errors;
import io.jccl.reduce.Reducer;
import java.lang.foreign.MemorySegment;
import java.util.SplittableRandom;
import java.util.stream.IntStream;

/**
 * Compares the arithmetic of newly compiled kernels with the host's, for every type and operation.
 * Users have many versions of NVRTC and many kinds of GPU, and some versions have been seen to
 * delete a reduction, or to lose the sign of a zero.
 */
final class KernelSelfTest implements AutoCloseable {
  static final int RANKS = 3;

  /** The number is odd, so that the buffers end with elements that no 16-byte load covers. */
  private static final int THREADS = 127;

  private static final int BYTES = 8 * THREADS;
  private static final int STRIDE = 1024;

  // The buffers, which follow the inputs.
  private static final int OUTPUTS = 2;
  private static final int EXPECTED = RANKS + OUTPUTS;

  private final GpuContext device;
  private final DeviceRegion memory;
  private final KernelLauncher launcher;
  private final long stream;
  private final Reducer reducer = new Reducer(RANKS);
  private final SplittableRandom random = new SplittableRandom(1);

  private KernelSelfTest(GpuContext device) {
    this.device = device;
    launcher = new KernelLauncher(device, SELF_TEST_ARGS.bytes());
    memory = PinnedMemoryPool.allocate(device, (EXPECTED + 1) * STRIDE);
    stream = device.createStream();
  }

  /** Runs the kernel of {@code self_test.cuh}, and throws at the first wrong reduction. */
  static void check(GpuContext device, long kernel, KernelCompiler compiler) {
    try (KernelSelfTest test = new KernelSelfTest(device)) {
      for (DataType type : DataType.values()) {
        test.fillInputs(type);
        for (ReduceOpKind op : ReduceOpKind.values()) {
          if (!test.isRight(kernel, type, op)) {
            throw Errors.cuda(
                ("NVRTC %s has compiled jccl's kernels for %s so that a %s of %s is wrong. Install"
                        + " another release of the same major version, and put its folder first in"
                        + " LD_LIBRARY_PATH")
                    .formatted(compiler.nvrtc(), compiler.target(), op, type));
          }
        }
      }
    }
  }

  /**
   * The bits are random, but every third element has only its sign bit set, as -0 has. The period
   * is odd, so each position within a word gets both kinds of value.
   */
  private void fillInputs(DataType type) {
    byte[] bytes = new byte[BYTES];
    int size = type.byteSize();
    for (int rank = 0; rank < RANKS; rank++) {
      random.nextBytes(bytes);
      for (int i = 0; i < BYTES; i++) {
        if (i / size % 3 == 1) {
          bytes[i] = i % size == size - 1 ? Byte.MIN_VALUE : 0;
        }
      }
      MemorySegment.copy(bytes, 0, buffer(rank), JAVA_BYTE, 0, BYTES);
    }
  }

  private boolean isRight(long kernel, DataType type, ReduceOpKind op) {
    Call call = new Call();
    call.reset(CallKind.ALL_REDUCE, type, op, 0);
    CallOperands operands = new CallOperands();
    StructWriter arguments = new StructWriter(SELF_TEST_ARGS.bytes());
    for (int rank = 0; rank < RANKS; rank++) {
      call.scalar = op == ReduceOpKind.PRE_MUL_SUM ? rank + 2 : 1;
      reducer.setInput(rank, buffer(rank), 0, call.scalar);
      operands.set(call, RANKS);
      operands.send = buffer(rank).address();
      operands.recv = rank < OUTPUTS ? buffer(RANKS + rank).fill((byte) 0x5a).address() : 0;
      operands.writeTo(arguments, rank * OPERANDS.bytes());
    }
    reducer.reduce(type, op, buffer(EXPECTED), 0, BYTES / type.byteSize());
    arguments.copyTo(launcher.argument, SELF_TEST_ARGS.bytes());
    launcher.launch(kernel, 1, THREADS, stream, false);
    device.call(CudaDriver.cuStreamSynchronize, stream);
    return IntStream.range(RANKS, EXPECTED)
        .allMatch(output -> buffer(output).mismatch(buffer(EXPECTED)) < 0);
  }

  private MemorySegment buffer(int index) {
    return memory.segment().asSlice((long) index * STRIDE, BYTES);
  }

  @Override
  public void close() {
    device.destroyStream(stream);
    memory.close();
    reducer.close();
  }
}
