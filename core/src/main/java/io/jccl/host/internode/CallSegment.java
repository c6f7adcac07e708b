package io.jccl.host.internode;

import static java.util.Objects.requireNonNull;

import io.jccl.DataType;
import io.jccl.call.Call;
import io.jccl.call.ReduceOpKind;
import io.jccl.memory.AbstractBuffer;
import io.jccl.memory.HostBuffer;
import io.jccl.schedule.BlockRange;
import org.jspecify.annotations.Nullable;

/** The piece of a call on which a schedule is running: where its blocks lie, and what they hold. */
final class CallSegment {
  /** Where one area's blocks lie. */
  final class Area {
    private @Nullable HostBuffer buffer;
    private long base;
    private long stride;

    /** Blocks that start at {@code at}, {@code stride} bytes apart. */
    void spread(@Nullable AbstractBuffer memory, long at, long stride) {
      buffer = (HostBuffer) memory;
      base = at;
      this.stride = stride;
    }

    /** Blocks side by side. */
    void packed(@Nullable AbstractBuffer memory, long at) {
      spread(memory, at, unit);
    }

    /** One block only. */
    void single(@Nullable AbstractBuffer memory, long at, int block) {
      packed(memory, at - unitsBefore(block) * unit);
    }

    HostBuffer buffer() {
      return requireNonNull(buffer);
    }

    long offsetOf(int block) {
      return base + unitsBefore(block) * stride;
    }

    /** How many blocks, from this one on, lie side by side. */
    int runFrom(int block) {
      return stride == unit ? blocks - block : 1;
    }
  }

  private static final int CACHE_LINE = 64;

  final Area input = new Area();
  final Area output = new Area();
  final Area scratch = new Area();
  long signature;
  long count;
  DataType type = DataType.INT8;
  ReduceOpKind op = ReduceOpKind.SUM;
  boolean inPlace;
  int blocks;

  private long unit;
  private long totalBytes;
  private int @Nullable [] starts;

  /** Says whose segment it is, and what travels, which may not be the call's own type and op. */
  void describe(Call call, DataType type, ReduceOpKind op, boolean inPlace) {
    signature = call.signature;
    count = call.count;
    this.type = type;
    this.op = op;
    this.inPlace = inPlace;
  }

  /** Cuts so many bytes into equal blocks, of which the last may run short. */
  void cutEvenly(long bytes) {
    unit = (Math.ceilDiv(bytes, blocks) + CACHE_LINE - 1) & -CACHE_LINE;
    totalBytes = bytes;
    starts = null;
  }

  /** Makes each block a part of so many bytes, or several: as many as {@code starts} leaves it. */
  void cutIntoParts(long partBytes, int @Nullable [] starts) {
    this.starts = starts;
    unit = partBytes;
    totalBytes = unitsBefore(blocks) * partBytes;
  }

  long totalBytes() {
    return totalBytes;
  }

  Area area(BlockRange range) {
    return range.area() == BlockRange.Area.INPUT
        ? input
        : range.area() == BlockRange.Area.OUTPUT ? output : scratch;
  }

  long bytesOf(BlockRange range) {
    int wrapped = Math.max(0, range.first() + range.count() - blocks);
    return bytesOf(range.first(), range.count() - wrapped) + bytesOf(0, wrapped);
  }

  long bytesOf(int first, int count) {
    return Math.min(unitsBefore(first + count) * unit, totalBytes)
        - Math.min(unitsBefore(first) * unit, totalBytes);
  }

  /** Leaves the user's buffers to the garbage collector. */
  void forget() {
    input.buffer = null;
    output.buffer = null;
  }

  private long unitsBefore(int block) {
    return starts == null ? block : starts[block];
  }
}
