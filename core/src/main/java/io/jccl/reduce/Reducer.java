package io.jccl.reduce;

import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import io.jccl.trace.Log;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Reduces one input from each rank into an output, in rank order. One thread at a time may use it.
 *
 * <p>Each <i>pass</i> runs a kernel, chosen by a {@link KernelSelector}, that reduces up to three
 * more inputs into the partial result. Between passes, that result stays in a tile that fits the
 * first-level cache. Kernels take native memory and arrays of the elements' own type. Any other
 * array is called foreign, and is copied through a tile.
 */
public final class Reducer implements AutoCloseable {
  private static final int TILE_BYTES = Scratch.SUMS * Float.BYTES;

  /**
   * The most elements that a kernel is given at once when no tile is needed. Kernels count in an
   * int.
   */
  private static final int MAX_UNTILED_COUNT = 1 << 24;

  private static final int OPS = ReduceOpKind.values().length;

  /**
   * The kernels per type and op: 1 to 3 inputs per pass, first pass or not, last pass or not, and
   * array or native memory for each of three operands.
   */
  private static final int VARIANTS = 3 << 5;

  private static final Class<?> NATIVE = MemorySegment.NULL.getClass();
  private static final Class<?>[] ARRAYS = new Class<?>[DataType.values().length];

  static {
    for (DataType type : DataType.values()) {
      ARRAYS[type.ordinal()] = KernelSpec.newArray(type, 0).getClass();
    }
  }

  private final Function<KernelSpec, KernelSelector> selectorFactory;
  private final ReduceInput[] inputs;
  private final double averageScalar;
  private final Arena arena = Arena.ofShared();
  private final ReduceInput tile = new ReduceInput();
  private final ReduceInput spare = new ReduceInput();

  /**
   * Created on the first pass, like the table of selectors, since most of a rank's reducers never
   * run one.
   */
  private @Nullable Scratch scratch;

  /** The selectors by type, op and variant, so that a warm call allocates no {@link KernelSpec}. */
  private @Nullable KernelSelector[] selectors = {};

  /** Creates a reducer for this number of ranks. */
  public Reducer(int ranks) {
    this(ranks, KernelSelector::of);
  }

  Reducer(int ranks, Function<KernelSpec, KernelSelector> selectorFactory) {
    this.selectorFactory = selectorFactory;
    this.inputs = new ReduceInput[ranks];
    averageScalar = KernelSpec.averageScalar(ranks);
    ReduceInput next = spare;
    for (int rank = ranks - 1; rank >= 0; rank--) {
      this.inputs[rank] = new ReduceInput();
      this.inputs[rank].next = next;
      next = this.inputs[rank];
    }
    tile.memory = arena.allocate(TILE_BYTES, 64);
    spare.memory = arena.allocate(TILE_BYTES, 64);
    KernelWarmUp.retain();
  }

  /** Returns a reducer for a few calls, which must not make the JIT compile vector kernels. */
  public static Reducer scalarOnly(int ranks) {
    return new Reducer(ranks, KernelSelector::scalarOnly);
  }

  /** Starts compiling the most common kernel in the background, and returns at once. */
  public static void warmUp() {
    if (KernelWarmUp.IS_SUPPORTED) {
      KernelWarmUp.start();
    } else if (!KernelWarmUp.HAS_MODULE) {
      Log.warnUserOnce(
          "reductions run without SIMD: start Java with --add-modules jdk.incubator.vector");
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
    if (op == ReduceOpKind.AVG) {
      for (ReduceInput input : inputs) {
        input.scalar = averageScalar;
      }
    }
    if (isOnePass(type, op, out, count)) {
      try {
        run(type, op, 1, 2, inputs[0], inputs[1], out, offset, (int) count);
      } finally {
        inputs[0].clear();
        inputs[1].clear();
      }
      return;
    }
    try {
      reduceInTiles(type, op, out, offset, count);
    } finally {
      for (ReduceInput input : inputs) {
        input.clear();
      }
    }
  }

  @Override
  public void close() {
    if (arena.scope().isAlive()) {
      arena.close();
      KernelWarmUp.release();
    }
  }

  private boolean isOnePass(DataType type, ReduceOpKind op, MemorySegment out, long count) {
    return inputs.length == 2
        && (count <= Scratch.SUMS || (count <= MAX_UNTILED_COUNT && !KernelSpec.widens(type, op)))
        && !isForeign(inputs[0].memory, type)
        && !isForeign(inputs[1].memory, type)
        && !isForeign(out, type);
  }

  private void reduceInTiles(
      DataType type, ReduceOpKind op, MemorySegment out, long offset, long count) {
    int size = type.byteSize();
    if (inputs.length == 1 && op != ReduceOpKind.PRE_MUL_SUM) {
      MemorySegment.copy(inputs[0].memory, inputs[0].offset, out, offset, count * size);
      return;
    }
    int step = KernelSpec.widens(type, op) ? Scratch.SUMS : TILE_BYTES / size;
    for (long done = 0; done < count; done += step) {
      reduceTile(type, op, out, offset + done * size, (int) Math.min(step, count - done));
    }
  }

  private void reduceTile(
      DataType type, ReduceOpKind op, MemorySegment out, long offset, int count) {
    int bytes = count * type.byteSize();
    ReduceInput a = copyIfForeign(inputs[0], type, tile, bytes);
    int from = 1;
    do {
      int to = endOfPass(type, op, from);
      ReduceInput b =
          inputs.length == 1 ? neutralInput() : copyIfForeign(inputs[from], type, spare, bytes);
      if (to >= inputs.length && !isForeign(out, type)) {
        run(type, op, from, to, a, b, out, offset, count);
      } else {
        run(type, op, from, to, a, b, tile.memory, 0, count);
      }
      a = tile;
      from = to;
    } while (from < inputs.length);
    if (isForeign(out, type)) {
      MemorySegment.copy(tile.memory, 0, out, offset, bytes);
    }
    for (ReduceInput input : inputs) {
      input.offset += bytes;
    }
  }

  /**
   * Returns the end, exclusive, of the ranks that one pass can take. Their inputs must be in one
   * segment, as those in shared memory are. C2 hoists the owner checks of three segments out of a
   * loop. With a fourth it speculates wrongly, and recompiles the kernel again and again.
   */
  @SuppressWarnings("ReferenceEquality") // equal segments may differ in scope and length
  private int endOfPass(DataType type, ReduceOpKind op, int from) {
    // A pass that divides takes only one input.
    int limit =
        Math.min(
            from + KernelSpec.maxInputsPerPass(type, op),
            inputs.length - (op == ReduceOpKind.AVG ? 1 : 0));
    int to = from + 1;
    while (to < limit
        && inputs[to].memory == inputs[from].memory
        && !isForeign(inputs[to].memory, type)) {
      to++;
    }
    return to;
  }

  /**
   * Returns a second input for a single rank: the spare tile's zeros times -0, which change no sum.
   */
  private ReduceInput neutralInput() {
    spare.scalar = -0.0;
    return spare;
  }

  private static ReduceInput copyIfForeign(
      ReduceInput input, DataType type, ReduceInput copy, int bytes) {
    if (!isForeign(input.memory, type)) {
      return input;
    }
    MemorySegment.copy(input.memory, input.offset, copy.memory, 0, bytes);
    copy.scalar = input.scalar;
    return copy;
  }

  private static boolean isForeign(MemorySegment memory, DataType type) {
    return !NATIVE.isInstance(memory) && memory.getClass() != ARRAYS[type.ordinal()];
  }

  /**
   * Runs one pass, which reduces {@code a} with the inputs of ranks {@code [from, to)}. The first
   * of those is {@code b}.
   */
  private void run(
      DataType type,
      ReduceOpKind op,
      int from,
      int to,
      ReduceInput a,
      ReduceInput b,
      MemorySegment out,
      long offset,
      int count) {
    int arrays =
        (NATIVE.isInstance(a.memory) ? 0 : KernelSpec.A)
            | (NATIVE.isInstance(b.memory) ? 0 : KernelSpec.B)
            | (NATIVE.isInstance(out) ? 0 : KernelSpec.OUT);
    int variant =
        (to - from - 1) << 5 | (from == 1 ? 16 : 0) | (to >= inputs.length ? 8 : 0) | arrays;
    int index = (type.ordinal() * OPS + op.ordinal()) * VARIANTS + variant;
    if (scratch == null) {
      selectors = new KernelSelector[ARRAYS.length * OPS * VARIANTS];
      scratch = new Scratch();
    }
    KernelSelector selector = selectors[index];
    if (selector == null) {
      selector = selectorFactory.apply(KernelSpec.of(type, op, from, to, inputs.length, arrays));
      selectors[index] = selector;
    }
    selector.run(a, b, out, offset, scratch, count);
  }
}
