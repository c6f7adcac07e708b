package io.jccl.reduce;

import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import io.jccl.trace.Log;
import java.lang.foreign.MemorySegment;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Reduces one input from each rank into an output, in rank order. One thread at a time may use it.
 * A {@link VectorReducer} does what it can of each call and an {@link ArrayKernel} does the rest,
 * with the same bits.
 */
public final class Reducer implements AutoCloseable {
  private final ReduceInput[] inputs;
  private final @Nullable Function<KernelSpec, VectorKernel> kernelSource;

  // These are created on first use, since most of a rank's reducers never run.
  private final @Nullable ArrayKernel[] arrayKernels =
      new ArrayKernel[2 * DataType.values().length];
  private @Nullable VectorReducer vectorReducer;

  /** Creates a reducer for this number of ranks. */
  public Reducer(int ranks) {
    this(ranks, VectorKernel.IS_SUPPORTED ? VectorKernel::of : null);
  }

  Reducer(int ranks, @Nullable Function<KernelSpec, VectorKernel> kernelSource) {
    this.kernelSource = ranks > 1 ? kernelSource : null;
    inputs = new ReduceInput[ranks];
    for (int rank = 0; rank < ranks; rank++) {
      inputs[rank] = new ReduceInput();
      inputs[Math.max(rank - 1, 0)].next = inputs[rank];
    }
  }

  /** Warns once if the JVM lacks the Vector API. */
  public static void checkVectorModule() {
    if (!VectorKernel.HAS_MODULE) {
      Log.warnUserOnce(
          "reductions are slower without the Vector API: start Java with --add-modules"
              + " jdk.incubator.vector");
    }
  }

  /**
   * Sets a rank's input for the next {@link #reduce} only.
   *
   * @param offset in bytes
   * @param scalar that rank's factor in {@link ReduceOpKind#PRE_MUL_SUM}
   */
  public void setInput(int rank, MemorySegment memory, long offset, double scalar) {
    inputs[rank].set(memory, offset, scalar);
  }

  /**
   * Reduces {@code count} elements of every input into {@code out}, starting at byte {@code
   * offset}. The output may be exactly the same memory as an input.
   */
  public void reduce(DataType type, ReduceOpKind op, MemorySegment out, long offset, long count) {
    try {
      if (inputs.length == 1 && op != ReduceOpKind.PRE_MUL_SUM) {
        MemorySegment.copy(
            inputs[0].memory, inputs[0].offset, out, offset, count * type.byteSize());
      } else if (op == ReduceOpKind.AVG) {
        for (ReduceInput input : inputs) {
          input.scalar = Average.scalar(inputs.length);
        }
        sumAndDivide(type, inputs.length, out, offset, count);
      } else {
        run(type, op, 1, out, offset, count);
      }
    } finally {
      clearInputs();
    }
  }

  /** Sums the inputs, with floats scaled, and divides as an average over {@code ranks} does. */
  void sumAndDivide(DataType type, int ranks, MemorySegment out, long offset, long count) {
    if (type.isFloatingPoint()) {
      run(type, ReduceOpKind.PRE_MUL_SUM, ranks * Average.scalar(ranks), out, offset, count);
    } else {
      run(type, ReduceOpKind.SUM, ranks, out, offset, count);
    }
  }

  /** Drops the references to the inputs, so that they can be garbage-collected. */
  void clearInputs() {
    for (ReduceInput input : inputs) {
      input.clear();
    }
  }

  private void run(
      DataType type, ReduceOpKind op, double divisor, MemorySegment out, long offset, long count) {
    long done = 0;
    if (count * type.byteSize() >= VectorKernel.STEP_BYTES && kernelSource != null) {
      if (vectorReducer == null) {
        vectorReducer = new VectorReducer(inputs, kernelSource);
      }
      done = vectorReducer.reduce(type, op, divisor, out, offset, count);
    }
    if (done < count) {
      arrayKernel(type, count - done < ArrayKernel.SHORT_COUNT)
          .reduce(op, divisor, inputs, out, offset, done, count);
    }
  }

  private ArrayKernel arrayKernel(DataType type, boolean isShort) {
    int index = 2 * type.ordinal() + (isShort ? 0 : 1);
    ArrayKernel kernel = arrayKernels[index];
    if (kernel == null) {
      kernel = ArrayKernel.of(type, isShort);
      arrayKernels[index] = kernel;
    }
    return kernel;
  }

  @Override
  public void close() {
    if (vectorReducer != null) {
      vectorReducer.close();
    }
  }
}
