package io.jccl.reduce;

import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Does as much of a {@link Reducer}'s work as vector kernels can, and has those that are missing
 * warmed up.
 *
 * <p>Each <i>pass</i> runs a kernel that reduces up to three more inputs into the partial result.
 * Between passes, that result stays in a tile that fits the first-level cache. Kernels take native
 * memory and arrays of the elements' own type.
 */
final class VectorReducer implements AutoCloseable {
  private static final int TILE_BYTES = Scratch.SUMS * Float.BYTES;

  /** The most elements of a pass that needs no tile. Kernels count in an int. */
  private static final int MAX_UNTILED_COUNT = 1 << 24;

  private static final int OPS = ReduceOpKind.values().length;

  /**
   * The kernels per type and op: 1 to 3 inputs per pass, dividing or not, first pass or not, last
   * pass or not, and array or native memory for each of three operands.
   */
  private static final int VARIANTS = 3 << 6;

  private static final Class<?> NATIVE = MemorySegment.NULL.getClass();
  private static final Class<?>[] ARRAYS = new Class<?>[DataType.values().length];

  static {
    for (DataType type : DataType.values()) {
      ARRAYS[type.ordinal()] = KernelSpec.newArray(type, 0).getClass();
    }
  }

  private final ReduceInput[] inputs;
  private final Function<KernelSpec, VectorKernel> kernelSource;
  private final ReduceInput tile = new ReduceInput();
  private final Scratch scratch = new Scratch();
  private final List<KernelWarmUp> warmUps = new ArrayList<>();

  /** The kernels by type, op and variant, so that a warm call allocates no {@link KernelSpec}. */
  private final @Nullable VectorKernel[] kernels = new VectorKernel[ARRAYS.length * OPS * VARIANTS];

  /** Creates a reducer for at least two inputs. */
  VectorReducer(ReduceInput[] inputs, Function<KernelSpec, VectorKernel> kernelSource) {
    this.inputs = inputs;
    this.kernelSource = kernelSource;
    tile.memory = Arena.ofAuto().allocate(TILE_BYTES, VectorKernel.STEP_BYTES);
  }

  /**
   * Reduces the first elements, and returns how many. The inputs' offsets are as before afterwards.
   *
   * @param op anything but {@code AVG}
   * @param divisor the same in all calls with one type, unless it is 1
   */
  long reduce(
      DataType type, ReduceOpKind op, double divisor, MemorySegment out, long offset, long count) {
    if (!takesAllMemory(type, out)) {
      return 0;
    }
    int size = type.byteSize();
    long whole = count & -(VectorKernel.STEP_BYTES / size);
    int step =
        KernelSpec.widens(type, op)
            ? Scratch.SUMS
            : inputs.length == 2 ? MAX_UNTILED_COUNT : TILE_BYTES / size;
    long done = 0;
    while (done < whole) {
      int length = (int) Math.min(step, whole - done);
      if (!reduceTile(type, op, divisor, out, offset + done * size, length, whole - done)) {
        break;
      }
      advanceInputs((long) length * size);
      done += length;
    }
    advanceInputs(-done * size);
    return done;
  }

  private void advanceInputs(long bytes) {
    for (ReduceInput input : inputs) {
      input.offset += bytes;
    }
  }

  private boolean takesAllMemory(DataType type, MemorySegment out) {
    boolean takesAll = takes(type, out);
    for (ReduceInput input : inputs) {
      takesAll &= takes(type, input.memory);
    }
    return takesAll;
  }

  private static boolean takes(DataType type, MemorySegment memory) {
    return NATIVE.isInstance(memory) || memory.getClass() == ARRAYS[type.ordinal()];
  }

  /**
   * Runs all passes over one tile. If any of their kernels has not been adopted, this returns false
   * with the output untouched, since only the last pass writes there.
   */
  private boolean reduceTile(
      DataType type,
      ReduceOpKind op,
      double divisor,
      MemorySegment out,
      long offset,
      int count,
      long remaining) {
    boolean areAdopted = true;
    ReduceInput a = inputs[0];
    for (int from = 1, to; from < inputs.length; from = to, a = tile) {
      to = endOfPass(type, op, divisor, from);
      boolean isLast = to == inputs.length;
      MemorySegment target = isLast ? out : tile.memory;
      VectorKernel kernel = kernelOf(type, op, isLast ? divisor : 1, from, to, a.memory, target);
      if (!kernel.isAdopted()) {
        areAdopted = false;
        demand(kernel, remaining * type.byteSize() * (to - from));
      } else if (areAdopted) {
        kernel.run(a, inputs[from], target, isLast ? offset : 0, scratch, count);
      }
    }
    return areAdopted;
  }

  /**
   * Returns the end, exclusive, of the ranks that one pass can take. Their inputs must be in one
   * segment, as those in shared memory are. C2 hoists the owner checks of three segments out of a
   * loop. With a fourth it speculates wrongly, and recompiles the kernel again and again.
   */
  @SuppressWarnings("ReferenceEquality") // equal segments may differ in scope and length
  private int endOfPass(DataType type, ReduceOpKind op, double divisor, int from) {
    // A pass that divides takes only one input.
    int limit =
        Math.min(
            from + KernelSpec.maxInputsPerPass(type, op), inputs.length - (divisor == 1 ? 0 : 1));
    int to = from + 1;
    while (to < limit && inputs[to].memory == inputs[from].memory) {
      to++;
    }
    return to;
  }

  /** Returns the kernel that reduces {@code a} with the inputs of ranks {@code [from, to)}. */
  private VectorKernel kernelOf(
      DataType type,
      ReduceOpKind op,
      double divisor,
      int from,
      int to,
      MemorySegment a,
      MemorySegment out) {
    int arrays =
        (NATIVE.isInstance(a) ? 0 : KernelSpec.A)
            | (NATIVE.isInstance(inputs[from].memory) ? 0 : KernelSpec.B)
            | (NATIVE.isInstance(out) ? 0 : KernelSpec.OUT);
    boolean isFirst = from == 1;
    boolean isLast = to == inputs.length;
    int variant =
        (to - from - 1) << 6
            | (divisor == 1 ? 0 : 32)
            | (isFirst ? 16 : 0)
            | (isLast ? 8 : 0)
            | arrays;
    int index = (type.ordinal() * OPS + op.ordinal()) * VARIANTS + variant;
    VectorKernel kernel = kernels[index];
    if (kernel == null) {
      kernel =
          kernelSource.apply(KernelSpec.of(type, op, to - from, isFirst, isLast, divisor, arrays));
      kernels[index] = kernel;
    }
    return kernel;
  }

  private void demand(VectorKernel kernel, long bytes) {
    if (kernel.addDemand(bytes)) {
      warmUps.add(new KernelWarmUp(kernel));
      warmUps.getLast().start();
    }
  }

  /** Stops this reducer's warm-ups. Another reducer that needs their kernels starts them again. */
  @Override
  public void close() {
    warmUps.forEach(KernelWarmUp::requestStop);
  }
}
