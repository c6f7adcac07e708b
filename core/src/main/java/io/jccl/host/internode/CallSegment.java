package io.jccl.host.internode;

import static java.util.Objects.requireNonNull;

import io.jccl.DataType;
import io.jccl.call.Call;
import io.jccl.call.ReduceOpKind;
import io.jccl.memory.AbstractBuffer;
import io.jccl.memory.HostBuffer;
import io.jccl.schedule.BlockRange;
import org.jspecify.annotations.Nullable;

/**
 * Describes the segment of a call on which a schedule is running: the location and the type of its
 * blocks.
 */
final class CallSegment {
  /** Locates the blocks of the input, the output or the scratch area. */
  final class BlockLayout {
    private @Nullable HostBuffer buffer;
    private long base;
    private long stride;

    /** Places the first block at {@code offset}, and the others {@code stride} bytes apart. */
    void setStrided(@Nullable AbstractBuffer memory, long offset, long stride) {
      buffer = (HostBuffer) memory;
      base = offset;
      this.stride = stride;
    }

    /** Places the blocks contiguously, from {@code offset}. */
    void setContiguous(@Nullable AbstractBuffer memory, long offset) {
      setStrided(memory, offset, unitBytes);
    }

    /** Places one block at {@code offset}. The area has no other blocks. */
    void setSingleBlock(@Nullable AbstractBuffer memory, long offset, int block) {
      setContiguous(memory, offset - unitsBefore(block) * unitBytes);
    }

    HostBuffer buffer() {
      return requireNonNull(buffer);
    }

    long offsetOf(int block) {
      return base + unitsBefore(block) * stride;
    }

    /** Returns how many blocks are contiguous, starting with this one. */
    int contiguousBlocksFrom(int block) {
      return stride == unitBytes ? blocks - block : 1;
    }
  }

  private static final int CACHE_LINE = 64;

  final BlockLayout input = new BlockLayout();
  final BlockLayout output = new BlockLayout();
  final BlockLayout scratch = new BlockLayout();
  Call call = new Call();
  DataType type = DataType.INT8;
  ReduceOpKind op = ReduceOpKind.SUM;
  boolean inPlace;
  int blocks;

  private long unitBytes;
  private long totalBytes;
  private int @Nullable [] starts;

  /**
   * Sets the call that the segment belongs to, and the type and op on the wire, which may differ
   * from the call's own.
   */
  void setCall(Call call, DataType type, ReduceOpKind op, boolean inPlace) {
    this.call = call;
    this.type = type;
    this.op = op;
    this.inPlace = inPlace;
  }

  /** Cuts {@code bytes} into equal blocks, of which the last may be shorter. */
  void cutEvenly(long bytes) {
    unitBytes = (Math.ceilDiv(bytes, blocks) + CACHE_LINE - 1) & -CACHE_LINE;
    totalBytes = bytes;
    starts = null;
  }

  /**
   * Makes each block one part of {@code partBytes}. If {@code starts} is given, block {@code b}
   * consists of the parts from {@code starts[b]} up to {@code starts[b + 1]} instead.
   */
  void cutIntoParts(long partBytes, int @Nullable [] starts) {
    this.starts = starts;
    unitBytes = partBytes;
    totalBytes = unitsBefore(blocks) * partBytes;
  }

  long totalBytes() {
    return totalBytes;
  }

  BlockLayout layoutOf(BlockRange range) {
    return range.area() == BlockRange.BufferArea.INPUT
        ? input
        : range.area() == BlockRange.BufferArea.OUTPUT ? output : scratch;
  }

  long bytesOf(BlockRange range) {
    int wrapped = Math.max(0, range.first() + range.count() - blocks);
    return bytesOf(range.first(), range.count() - wrapped) + bytesOf(0, wrapped);
  }

  long bytesOf(int first, int count) {
    return Math.min(unitsBefore(first + count) * unitBytes, totalBytes)
        - Math.min(unitsBefore(first) * unitBytes, totalBytes);
  }

  /** Drops the references to the user's buffers, so that they can be garbage-collected. */
  void clearBuffers() {
    input.buffer = null;
    output.buffer = null;
  }

  private long unitsBefore(int block) {
    return starts == null ? block : starts[block];
  }
}
