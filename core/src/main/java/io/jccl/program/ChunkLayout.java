package io.jccl.program;

/**
 * Describes where the bytes of a program's blocks are. Instances are reused, so that a warm rank
 * allocates nothing.
 *
 * <p>A buffer, or each of its parts, is cut into equal <i>blocks</i>. A <i>chunk</i> has the same
 * range of every block, and that range of one block is a <i>piece</i>.
 */
public final class ChunkLayout {
  private static final int CACHE_LINE = 64;
  private static final int VECTOR = 16;

  /** The distance from one block to the next. The last blocks may be shorter, or empty. */
  public long blockBytes;

  /** The length of a piece. Those of the last chunk may be shorter. */
  public int chunkBytes;

  public int chunks;

  /** How many chunks go through a step before the next step starts. */
  public int batch;

  /** With packets, how many messages a chunk takes on each FIFO. */
  public int messages;

  /** Returns the length of the blocks into which so many bytes are cut. */
  static long blockBytes(long bytes, int blocks) {
    return blocks == 1 ? bytes : (Math.ceilDiv(bytes, blocks) + CACHE_LINE - 1) & -CACHE_LINE;
  }

  /** Makes the chunks about equal, with no piece longer than {@code maxChunkBytes}. */
  void cut(long bytes, int blocks, long maxChunkBytes, int maxBatch) {
    blockBytes = blockBytes(bytes, blocks);
    long length = Math.min(bytes, blockBytes);
    long longest = maxChunkBytes & -VECTOR;
    long even = Math.ceilDiv(length, Math.max(1, Math.ceilDiv(length, longest)));
    chunkBytes = (int) Math.clamp((even + 2 * CACHE_LINE - 1) & -(2 * CACHE_LINE), VECTOR, longest);
    chunks = Math.toIntExact(Math.max(1, Math.ceilDiv(length, chunkBytes)));
    batch = Math.min(chunks, maxBatch);
  }

  /** Makes some chunks, whose pieces fill whole warps of packets. */
  void cutForPackets(long bytes, int blocks, int maxChunks) {
    blockBytes = blockBytes(bytes, blocks);
    long warps = Math.max(1, Math.ceilDiv(blockBytes, Program.WARP_PACKET_BYTES));
    chunkBytes = (int) Math.ceilDiv(warps, maxChunks) * Program.WARP_PACKET_BYTES;
    chunks = (int) Math.max(1, Math.ceilDiv(blockBytes, chunkBytes));
    batch = 1;
  }

  /** Returns the length of a message with this many pieces of a chunk, in a call of some bytes. */
  public long messageBytes(int pieces, int chunk, long bytes) {
    long left = Math.min(bytes, blockBytes) - (long) chunk * chunkBytes;
    return pieces == 0 ? 0 : (pieces - 1L) * chunkBytes + Math.min(chunkBytes, left);
  }
}
