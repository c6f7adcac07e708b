package io.jccl.program;

/**
 * Says when a FIFO access or an operation runs. The kernel goes through a program's steps once in
 * each <i>iteration</i>, for one batch of chunks. A lag lets a rank work on an earlier batch, so
 * that the hops of a tree or a chain form a pipeline.
 *
 * @param lag in iteration i, it runs for batch i - lag
 */
public record Timing(int lag, Chunks chunks) {
  /** The chunks for which it runs. An empty message is only needed once. */
  public enum Chunks {
    ALL,
    FIRST,
    LAST
  }

  static final Timing EVERY_CHUNK = new Timing(0, Chunks.ALL);

  Timing later(int iterations) {
    return new Timing(lag + iterations, chunks);
  }

  /** Returns the chunk that is due at some index of an iteration's batch, or -1 if none is. */
  public int chunkAt(ChunkLayout layout, int iteration, int index) {
    int chunk = (iteration - lag) * layout.batch + index;
    int last = layout.chunks - 1;
    boolean isDue =
        chunk >= (chunks == Chunks.LAST ? last : 0) && chunk <= (chunks == Chunks.FIRST ? 0 : last);
    return isDue ? chunk : -1;
  }

  /** Returns how many chunks are due in an iteration. */
  public int chunksDue(ChunkLayout layout, int iteration) {
    int count = 0;
    for (int index = 0; index < layout.batch; index++) {
      count += chunkAt(layout, iteration, index) < 0 ? 0 : 1;
    }
    return count;
  }

  int encoded() {
    return lag << 2 | chunks.ordinal();
  }
}
