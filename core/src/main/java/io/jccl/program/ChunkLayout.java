package io.jccl.program;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.MemorySegment;

/**
 * Describes where the bytes of a program's blocks are, and how many of them pass in one chunk.
 * Instances are reused, so that a warm rank allocates nothing.
 *
 * <p>A buffer is divided into <i>rows</i>, which are the segments of a call on the host, and each
 * row into blocks. So an element is in the same block as on the host, and is summed in the same
 * order. If the buffers have a part for each rank, each part is divided, and an operand's index
 * selects the part.
 */
public final class ChunkLayout {
  public static final int BYTES = 64;

  private static final int CACHE_LINE = 64;
  private static final int VECTOR = 16;

  /** The distance from one row to the next. */
  long rowStride;

  /** The distance from one block of a row to the next. */
  long blockBytes;

  long lastBlockBytes;
  long lastRow;

  /** The distance from one part to the next, or 0 if there are no parts. */
  long partBytes;

  /** The bytes of the first block, which is the longest, in all rows together. */
  long length;

  private long chunkBytes;
  private long chunks;

  /** Cuts each row evenly, the last one too. */
  void intoBlocks(long bytes, long rowBytes, int blocks) {
    long rest = intoRows(bytes, Math.min(bytes, rowBytes));
    blockBytes = evenly(rowStride, blocks);
    lastBlockBytes = evenly(rest, blocks);
    length = lastRow * blockBytes + Math.min(lastBlockBytes, rest);
  }

  /** Deals pieces of one length out to the blocks. */
  void intoPieces(long bytes, long pieceBytes, int blocks) {
    long rest = intoRows(bytes, pieceBytes * blocks);
    blockBytes = pieceBytes;
    lastBlockBytes = pieceBytes;
    length = lastRow * blockBytes + Math.min(lastBlockBytes, rest);
  }

  /** Cuts each part of so many bytes evenly. */
  void intoParts(long bytes, int blocks) {
    intoBlocks(bytes, bytes, blocks);
    partBytes = bytes;
  }

  /** Makes one block, such as a transfer has, with at most {@code maxChunkBytes} in a chunk. */
  public void whole(long bytes, long maxChunkBytes) {
    intoParts(bytes, 1);
    splitIntoChunks(maxChunkBytes);
  }

  /** Makes the chunks about equal, and none longer than this. */
  void splitIntoChunks(long maxChunkBytes) {
    long even = Math.ceilDiv(length, Math.max(1, Math.ceilDiv(length, maxChunkBytes & -VECTOR)));
    chunkBytes =
        Math.clamp(
            (even + 2 * CACHE_LINE - 1) & -(2 * CACHE_LINE), VECTOR, maxChunkBytes & -VECTOR);
    chunks = Math.max(1, Math.ceilDiv(length, chunkBytes));
  }

  public long chunkBytes() {
    return chunkBytes;
  }

  public long chunks() {
    return chunks;
  }

  /** Writes {@code ChunkLayout} of {@code program.cuh}. */
  public void writeTo(MemorySegment to, long at) {
    to.set(JAVA_LONG, at, rowStride);
    to.set(JAVA_LONG, at + 8, blockBytes);
    to.set(JAVA_LONG, at + 16, lastBlockBytes);
    to.set(JAVA_LONG, at + 24, lastRow);
    to.set(JAVA_LONG, at + 32, partBytes);
    to.set(JAVA_LONG, at + 40, length);
    to.set(JAVA_LONG, at + 48, chunkBytes);
    to.set(JAVA_LONG, at + 56, chunks);
  }

  /** Returns the bytes of the last row. */
  private long intoRows(long bytes, long rowBytes) {
    rowStride = rowBytes;
    lastRow = bytes == 0 ? 0 : (bytes - 1) / rowBytes;
    partBytes = 0;
    return bytes - lastRow * rowBytes;
  }

  private static long evenly(long bytes, int blocks) {
    return (Math.ceilDiv(bytes, blocks) + CACHE_LINE - 1) & -CACHE_LINE;
  }
}
