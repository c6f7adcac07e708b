package io.jccl.reduce;

import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Random;
import java.util.function.IntToLongFunction;
import java.util.stream.IntStream;

/**
 * Holds the inputs of one reduction and the result that {@link ReferenceReducer} expects. It needs
 * no test library.
 */
final class ReductionCase {
  private static final int MARGIN = 80;
  private static final double[] INTEGER_SCALARS = {0, 1, -1, 3, -77, 200, 0x1p40 + 5, -0x1p63};
  private static final double[] FLOAT_SCALARS = {1, -1, 0.1, -3.3, 0.25, 1e-3, -0.0, 1e30, 7};

  /** A kind of memory. */
  enum OperandKind {
    /** A native segment of its own. */
    NATIVE,
    /** Native memory in one segment that all operands share, with addresses as offsets. */
    ADDRESS,
    /** An array of the elements' type. */
    ARRAY,
    /** An array of another type. */
    FOREIGN
  }

  private static final MemorySegment EVERYTHING = MemorySegment.NULL.reinterpret(Long.MAX_VALUE);

  private final DataType type;
  private final ReduceOpKind op;
  private final List<byte[]> inputs;
  private final double[] scalars;
  private final byte[] expected;
  private final Random random;

  ReductionCase(DataType type, ReduceOpKind op, List<byte[]> inputs, Random random) {
    this(
        type,
        op,
        inputs,
        pick(type.isFloatingPoint() ? FLOAT_SCALARS : INTEGER_SCALARS, inputs.size(), random),
        random);
  }

  ReductionCase(
      DataType type, ReduceOpKind op, List<byte[]> inputs, double[] scalars, Random random) {
    this.type = type;
    this.op = op;
    this.inputs = inputs;
    this.scalars = scalars;
    this.random = random;
    expected = ReferenceReducer.reduce(type, op, inputs, scalars);
  }

  private static double[] pick(double[] choices, int count, Random random) {
    return random.ints(count, 0, choices.length).mapToDouble(i -> choices[i]).toArray();
  }

  /** Returns a case that mixes extreme values, ordinary ones and random bits. */
  static ReductionCase withEdgeCases(
      DataType type, ReduceOpKind op, int ranks, int count, Random random) {
    List<byte[]> inputs = new ArrayList<>();
    for (int rank = 0; rank < ranks; rank++) {
      inputs.add(elements(type, count, _ -> edgeCaseBits(type, random)));
    }
    return new ReductionCase(type, op, inputs, random);
  }

  /**
   * Returns a case with every pair of 8-bit values, or with every 16-bit value on each side of an
   * edge case.
   */
  static ReductionCase exhaustive(DataType type, ReduceOpKind op, Random random) {
    int all = 1 << 16;
    if (type.byteSize() == 1) {
      return new ReductionCase(
          type, op, List.of(elements(type, all, i -> i), elements(type, all, i -> i >> 8)), random);
    }
    byte[] first = elements(type, 2 * all, i -> i < all ? i : edgeCaseBits(type, random));
    byte[] second = elements(type, 2 * all, i -> i < all ? edgeCaseBits(type, random) : i);
    return new ReductionCase(type, op, List.of(first, second), random);
  }

  static byte[] elements(DataType type, int count, IntToLongFunction bits) {
    ByteBuffer buffer = ByteBuffer.allocate(count * type.byteSize()).order(ByteOrder.nativeOrder());
    IntStream.range(0, count).forEach(i -> ReferenceReducer.put(type, buffer, bits.applyAsLong(i)));
    return buffer.array();
  }

  private static long edgeCaseBits(DataType type, Random random) {
    int bits = type.byteSize() * Byte.SIZE;
    long magnitude =
        switch (random.nextInt(6)) {
          case 0 -> random.nextInt(5) - 2; // zero, subnormals, the extreme integers, NaN
          case 1 -> (-1L << random.nextInt(bits)) + random.nextInt(3) - 1; // around infinity
          case 2, 3 ->
              (1L << (bits - 2)) + (random.nextLong() >> (Long.SIZE + 4 - bits)); // about 2
          default -> random.nextLong();
        };
    return random.nextBoolean() ? magnitude : magnitude ^ (1L << (bits - 1));
  }

  /** Checks the reduction with all operands of one kind. */
  void check(Reducer reducer, OperandKind operandKind) {
    check(reducer, IntStream.rangeClosed(0, inputs.size()).mapToObj(_ -> operandKind).toList(), -1);
  }

  /**
   * Checks the result, and that no other byte changes. Operands get random alignments.
   *
   * @param operandKinds the kind of memory for each rank's input, and then for the output
   * @param inPlace the rank whose input is the output, or -1
   */
  void check(Reducer reducer, List<OperandKind> operandKinds, int inPlace) {
    int ranks = inputs.size();
    try (Arena arena = random.nextBoolean() ? Arena.ofConfined() : Arena.ofShared()) {
      List<Operand> operands = new ArrayList<>();
      for (int rank = 0; rank <= ranks; rank++) {
        byte[] content = rank < ranks ? inputs.get(rank) : new byte[expected.length];
        operands.add(new Operand(operandKinds.get(rank), content, arena));
      }
      for (int rank = 0; rank < ranks; rank++) {
        Operand source = operands.get(rank);
        reducer.setInput(rank, source.segment(), source.offset(), scalars[rank]);
      }
      Operand out = operands.get(inPlace < 0 ? ranks : inPlace);
      reducer.reduce(type, op, out.segment(), out.offset(), expected.length / type.byteSize());
      MemorySegment.copy(
          MemorySegment.ofArray(expected), 0, out.expectedBytes, out.start, expected.length);
      operands.forEach(operand -> operand.compare(operandKinds + ", in place " + inPlace));
    }
  }

  private final class Operand {
    private final OperandKind operandKind;
    private final MemorySegment memory;
    private final MemorySegment expectedBytes;
    private final int start = random.nextInt(MARGIN / 2);

    Operand(OperandKind operandKind, byte[] content, Arena arena) {
      this.operandKind = operandKind;
      int bytes = (content.length + MARGIN) & -Long.BYTES;
      memory =
          switch (operandKind) {
            case NATIVE, ADDRESS -> arena.allocate(bytes);
            case ARRAY -> KernelSpec.newArray(type, bytes / type.byteSize());
            case FOREIGN ->
                type.byteSize() == 1
                    ? MemorySegment.ofArray(new char[bytes / 2])
                    : MemorySegment.ofArray(new byte[bytes]);
          };
      MemorySegment.copy(
          MemorySegment.ofArray(content), 0, memory.fill((byte) 0x5a), start, content.length);
      expectedBytes = MemorySegment.ofArray(new byte[bytes]).copyFrom(memory);
    }

    MemorySegment segment() {
      return operandKind == OperandKind.ADDRESS ? EVERYTHING : memory;
    }

    long offset() {
      return operandKind == OperandKind.ADDRESS ? memory.address() + start : start;
    }

    void compare(String context) {
      long at = memory.mismatch(expectedBytes);
      if (at >= 0) {
        int index = Math.floorDiv((int) at - start, type.byteSize());
        at = Math.max(start + (long) index * type.byteSize(), 0);
        throw new AssertionError(
            "%s %s of %d bytes in %s: element %d is %s, not %s"
                .formatted(
                    type,
                    op,
                    expected.length,
                    context,
                    index,
                    hex(memory, at),
                    hex(expectedBytes, at)));
      }
    }

    private String hex(MemorySegment segment, long at) {
      byte[] element = new byte[type.byteSize()];
      MemorySegment.copy(segment, at, MemorySegment.ofArray(element), 0, element.length);
      return HexFormat.of().formatHex(element);
    }
  }
}
