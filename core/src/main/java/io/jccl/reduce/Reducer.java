package io.jccl.reduce;

import io.jccl.DataType;
import io.jccl.call.Op;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * Folds one input from each rank into an output, in rank order. One thread at a time may use it.
 *
 * <p>A {@link Pass} folds two operands, so n inputs take n - 1 passes. Between passes the result so
 * far stays in a tile that fits the first-level cache. Kernels take native memory and arrays of the
 * elements' own type; any other array is copied through a tile.
 */
public final class Reducer implements AutoCloseable {
  /** The elements in a tile. */
  static final int TILE = 2048;

  /** The most elements that one run of a kernel takes: it counts them in an int. */
  private static final int STRETCH = 1 << 24;

  private static final int OPS = Op.values().length;
  private static final int VARIANTS = 32;
  private static final Class<?> NATIVE = MemorySegment.NULL.getClass();
  private static final Class<?>[] ARRAYS = new Class<?>[DataType.values().length];

  static {
    for (DataType type : DataType.values()) {
      ARRAYS[type.ordinal()] = Shape.newArray(type, 0).getClass();
    }
  }

  private final Source[] sources;
  private final double averageScalar;
  private final Arena arena = Arena.ofShared();
  private final Source tile = new Source(arena.allocate((long) TILE * Long.BYTES, 64));
  private final Source spare = new Source(arena.allocate((long) TILE * Long.BYTES, 64));
  private final float[] sums = new float[TILE];
  private final @Nullable Pass[] passes = new Pass[ARRAYS.length * OPS * VARIANTS];

  /** A reducer for {@code sources} ranks. */
  public Reducer(int sources) {
    this.sources = new Source[sources];
    Arrays.setAll(this.sources, rank -> new Source());
    averageScalar = Shape.averageScalar(sources);
  }

  /** Starts making the commonest kernels in the background, and returns at once. */
  public static void warmUp() {
    Thread.ofPlatform()
        .name("jccl-warm-up")
        .daemon()
        .start(() -> Pass.of(Shape.of(DataType.FLOAT32, Op.SUM, 2, true, true, 0)));
  }

  /**
   * Sets a rank's input for the next {@link #reduce} only.
   *
   * @param offset in bytes
   * @param scalar that rank's factor in {@link Op#PRE_MUL_SUM}
   */
  public void source(int rank, MemorySegment memory, long offset, double scalar) {
    Source source = sources[rank];
    source.memory = memory;
    source.offset = offset;
    source.scalar = scalar;
  }

  /**
   * Folds {@code count} elements of every source into {@code out}, from byte {@code offset} on. The
   * output may be exactly the same memory as a source.
   */
  public void reduce(DataType type, Op op, MemorySegment out, long offset, long count) {
    try {
      if (sources.length == 1 && op != Op.PRE_MUL_SUM) {
        Source only = sources[0];
        MemorySegment.copy(only.memory, only.offset, out, offset, count * type.byteSize());
      } else {
        fold(type, op, out, offset, count);
      }
    } finally {
      for (Source source : sources) {
        source.memory = MemorySegment.NULL;
      }
    }
  }

  @Override
  public void close() {
    arena.close();
  }

  private void fold(DataType type, Op op, MemorySegment out, long offset, long count) {
    boolean tiled = sources.length != 2 || Shape.widens(type, op) || isForeign(out, type);
    for (Source source : sources) {
      tiled |= isForeign(source.memory, type);
      if (op == Op.AVG) {
        source.scalar = averageScalar;
      }
    }
    int step = tiled ? TILE : STRETCH;
    for (long done = 0; done < count; done += step) {
      int length = (int) Math.min(step, count - done);
      foldTile(type, op, out, offset + done * type.byteSize(), length);
    }
  }

  private void foldTile(DataType type, Op op, MemorySegment out, long offset, int count) {
    int bytes = count * type.byteSize();
    Source a = readable(sources[0], type, tile, bytes);
    for (int rank = 1; rank < sources.length - 1; rank++) {
      Source b = readable(sources[rank], type, spare, bytes);
      run(type, op, rank == 1, false, a, b, tile.memory, 0, count);
      a = tile;
    }
    Source b =
        sources.length == 1 ? nothing() : readable(sources[sources.length - 1], type, spare, bytes);
    if (isForeign(out, type)) {
      run(type, op, sources.length <= 2, true, a, b, tile.memory, 0, count);
      MemorySegment.copy(tile.memory, 0, out, offset, bytes);
    } else {
      run(type, op, sources.length <= 2, true, a, b, out, offset, count);
    }
    for (Source source : sources) {
      source.offset += bytes;
    }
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

  private void run(
      DataType type,
      Op op,
      boolean first,
      boolean last,
      Source a,
      Source b,
      MemorySegment out,
      long offset,
      int count) {
    int arrays =
        (NATIVE.isInstance(a.memory) ? 0 : Shape.A)
            | (NATIVE.isInstance(b.memory) ? 0 : Shape.B)
            | (NATIVE.isInstance(out) ? 0 : Shape.OUT);
    int variant = arrays | (first ? 8 : 0) | (last ? 16 : 0);
    int index = (type.ordinal() * OPS + op.ordinal()) * VARIANTS + variant;
    Pass pass = passes[index];
    if (pass == null) {
      pass = Pass.of(Shape.of(type, op, sources.length, first, last, arrays));
      passes[index] = pass;
    }
    pass.run(a, b, out, offset, sums, count);
  }
}
