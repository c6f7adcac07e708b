package io.jccl.reduce;

import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import io.jccl.trace.Log;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Folds one input from each rank into an output, in rank order. One thread at a time may use it.
 *
 * <p>A {@link Pass} folds up to three more inputs into the result so far. Between passes that stays
 * in a tile that fits the first-level cache. Kernels take native memory and arrays of the elements'
 * own type; any other array is foreign, and is copied through a tile.
 */
public final class Reducer implements AutoCloseable {
  private static final int TILE_BYTES = Scratch.SUMS * Float.BYTES;

  /** The most elements in one run of a kernel that needs no tile: it counts them in an int. */
  private static final int STRETCH = 1 << 24;

  private static final int OPS = ReduceOpKind.values().length;

  /** For one type and op: 1 to 3 folds, first or not, last or not, and three operands' classes. */
  private static final int VARIANTS = 3 << 5;

  private static final Class<?> NATIVE = MemorySegment.NULL.getClass();
  private static final Class<?>[] ARRAYS = new Class<?>[DataType.values().length];

  static {
    for (DataType type : DataType.values()) {
      ARRAYS[type.ordinal()] = Shape.newArray(type, 0).getClass();
    }
  }

  private final Function<Shape, Pass> kernels;
  private final Source[] sources;
  private final double averageScalar;
  private final Arena arena = Arena.ofShared();
  private final Source tile = new Source();
  private final Source spare = new Source();

  /** Made for the first pass, like {@link #passes}: most of a rank's reducers never run one. */
  private @Nullable Scratch scratch;

  /** By type, op and variant, so that a warm call makes no {@link Shape}. */
  private @Nullable Pass[] passes = {};

  /** A reducer for {@code sources} ranks. */
  public Reducer(int sources) {
    this(sources, Pass::of);
  }

  Reducer(int sources, Function<Shape, Pass> kernels) {
    this.kernels = kernels;
    this.sources = new Source[sources];
    averageScalar = Shape.averageScalar(sources);
    Source next = spare;
    for (int rank = sources - 1; rank >= 0; rank--) {
      this.sources[rank] = new Source();
      this.sources[rank].next = next;
      next = this.sources[rank];
    }
    tile.memory = arena.allocate(TILE_BYTES, 64);
    spare.memory = arena.allocate(TILE_BYTES, 64);
    WarmUp.retain();
  }

  /** Starts compiling the commonest kernel in the background, and returns at once. */
  public static void warmUp() {
    if (WarmUp.POSSIBLE) {
      WarmUp.start();
    } else if (!WarmUp.HAS_MODULE) {
      Log.advise("reductions run without SIMD: start Java with --add-modules jdk.incubator.vector");
    }
  }

  /**
   * Sets a rank's input for the next {@link #reduce} only.
   *
   * @param offset in bytes
   * @param scalar that rank's factor in {@link ReduceOpKind#PRE_MUL_SUM}
   */
  public void source(int rank, MemorySegment memory, long offset, double scalar) {
    sources[rank].set(memory, offset, scalar);
  }

  /**
   * Folds {@code count} elements of every source into {@code out}, from byte {@code offset} on. The
   * output may be exactly the same memory as a source.
   */
  public void reduce(DataType type, ReduceOpKind op, MemorySegment out, long offset, long count) {
    if (op == ReduceOpKind.AVG) {
      for (Source source : sources) {
        source.scalar = averageScalar;
      }
    }
    if (isOnePass(type, op, out, count)) {
      try {
        run(type, op, 1, 2, sources[0], sources[1], out, offset, (int) count);
      } finally {
        sources[0].forget();
        sources[1].forget();
      }
      return;
    }
    try {
      reduceInTiles(type, op, out, offset, count);
    } finally {
      for (Source source : sources) {
        source.forget();
      }
    }
  }

  @Override
  public void close() {
    if (arena.scope().isAlive()) {
      arena.close();
      WarmUp.release();
    }
  }

  private boolean isOnePass(DataType type, ReduceOpKind op, MemorySegment out, long count) {
    return sources.length == 2
        && (count <= Scratch.SUMS || (count <= STRETCH && !Shape.widens(type, op)))
        && !isForeign(sources[0].memory, type)
        && !isForeign(sources[1].memory, type)
        && !isForeign(out, type);
  }

  private void reduceInTiles(
      DataType type, ReduceOpKind op, MemorySegment out, long offset, long count) {
    int size = type.byteSize();
    if (sources.length == 1 && op != ReduceOpKind.PRE_MUL_SUM) {
      MemorySegment.copy(sources[0].memory, sources[0].offset, out, offset, count * size);
      return;
    }
    int step = Shape.widens(type, op) ? Scratch.SUMS : TILE_BYTES / size;
    for (long done = 0; done < count; done += step) {
      reduceTile(type, op, out, offset + done * size, (int) Math.min(step, count - done));
    }
  }

  private void reduceTile(
      DataType type, ReduceOpKind op, MemorySegment out, long offset, int count) {
    int bytes = count * type.byteSize();
    Source a = readable(sources[0], type, tile, bytes);
    int from = 1;
    do {
      int to = endOfPass(type, op, from);
      Source b = sources.length == 1 ? nothing() : readable(sources[from], type, spare, bytes);
      if (to >= sources.length && !isForeign(out, type)) {
        run(type, op, from, to, a, b, out, offset, count);
      } else {
        run(type, op, from, to, a, b, tile.memory, 0, count);
      }
      a = tile;
      from = to;
    } while (from < sources.length);
    if (isForeign(out, type)) {
      MemorySegment.copy(tile.memory, 0, out, offset, bytes);
    }
    for (Source source : sources) {
      source.offset += bytes;
    }
  }

  /**
   * The rank after those that one pass can take. They must lie in one segment, as shared memory
   * does. C2 lifts three segments' owner checks out of a loop; given a fourth, it guesses wrong,
   * and compiles the kernel again and again.
   */
  @SuppressWarnings("ReferenceEquality") // equal segments may differ in scope and length
  private int endOfPass(DataType type, ReduceOpKind op, int from) {
    // A pass that divides takes one source only.
    int limit =
        Math.min(
            from + Shape.mostFolds(type, op), sources.length - (op == ReduceOpKind.AVG ? 1 : 0));
    int to = from + 1;
    while (to < limit
        && sources[to].memory == sources[from].memory
        && !isForeign(sources[to].memory, type)) {
      to++;
    }
    return to;
  }

  /** A second input for a lone rank: the spare tile's zeros times -0, which change no sum. */
  private Source nothing() {
    spare.scalar = -0.0;
    return spare;
  }

  private static Source readable(Source source, DataType type, Source copy, int bytes) {
    if (!isForeign(source.memory, type)) {
      return source;
    }
    MemorySegment.copy(source.memory, source.offset, copy.memory, 0, bytes);
    copy.scalar = source.scalar;
    return copy;
  }

  private static boolean isForeign(MemorySegment memory, DataType type) {
    return !NATIVE.isInstance(memory) && memory.getClass() != ARRAYS[type.ordinal()];
  }

  /** Folds ranks {@code [from, to)}, which begin at {@code b}, into {@code a}. */
  private void run(
      DataType type,
      ReduceOpKind op,
      int from,
      int to,
      Source a,
      Source b,
      MemorySegment out,
      long offset,
      int count) {
    int arrays =
        (NATIVE.isInstance(a.memory) ? 0 : Shape.A)
            | (NATIVE.isInstance(b.memory) ? 0 : Shape.B)
            | (NATIVE.isInstance(out) ? 0 : Shape.OUT);
    int variant =
        (to - from - 1) << 5 | (from == 1 ? 16 : 0) | (to >= sources.length ? 8 : 0) | arrays;
    int index = (type.ordinal() * OPS + op.ordinal()) * VARIANTS + variant;
    if (scratch == null) {
      passes = new Pass[ARRAYS.length * OPS * VARIANTS];
      scratch = new Scratch();
    }
    Pass pass = passes[index];
    if (pass == null) {
      pass = kernels.apply(Shape.of(type, op, from, to, sources.length, arrays));
      passes[index] = pass;
    }
    pass.run(a, b, out, offset, scratch, count);
  }
}
