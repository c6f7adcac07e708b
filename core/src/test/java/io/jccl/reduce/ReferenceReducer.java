package io.jccl.reduce;

import io.jccl.DataType;
import io.jccl.call.ReduceOpKind;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Computes the exact bits that every reduction must give, one element at a time from the
 * definitions. It shares no code and no optimization with the kernels.
 */
public final class ReferenceReducer {
  private static final SmallFloat FLOAT16 = new SmallFloat(16, 10, 0x7bff, 0x7c00, 0x7c00, 0x7e00);
  private static final SmallFloat BFLOAT16 = new SmallFloat(16, 7, 0x7f7f, 0x7f80, 0x7f80, 0x7fc0);
  private static final SmallFloat E4M3 = new SmallFloat(8, 3, 0x7e, 0x7e, 0x7e, 0x7f);
  private static final SmallFloat E5M2 = new SmallFloat(8, 2, 0x7b, 0x7b, 0x7c, 0x7f);

  private ReferenceReducer() {}

  /**
   * Reduces one input from each rank, in the machine's byte order.
   *
   * @param scalars one for each rank; read for {@code PRE_MUL_SUM} only
   */
  public static byte[] reduce(
      DataType type, ReduceOpKind op, List<byte[]> inputs, double[] scalars) {
    if (inputs.size() == 1 && op != ReduceOpKind.PRE_MUL_SUM) {
      return inputs.getFirst().clone();
    }
    List<ByteBuffer> ranks = inputs.stream().map(ReferenceReducer::wrap).toList();
    byte[] bytes = new byte[inputs.getFirst().length];
    ByteBuffer result = wrap(bytes);
    long[] column = new long[ranks.size()];
    while (result.hasRemaining()) {
      Arrays.setAll(column, rank -> next(type, ranks.get(rank)));
      put(
          type,
          result,
          type.isFloatingPoint()
              ? floats(type, op, column, scalars)
              : integers(type, op, column, scalars));
    }
    return bytes;
  }

  private static long integers(DataType type, ReduceOpKind op, long[] column, double[] scalars) {
    long result = op == ReduceOpKind.PRE_MUL_SUM ? column[0] * (long) scalars[0] : column[0];
    for (int rank = 1; rank < column.length; rank++) {
      long x = column[rank];
      result =
          switch (op) {
            case SUM, AVG -> result + x;
            case PRE_MUL_SUM -> result + x * (long) scalars[rank];
            case PROD -> result * x;
            case MAX -> integer(type, result).max(integer(type, x)).longValue();
            case MIN -> integer(type, result).min(integer(type, x)).longValue();
          };
    }
    return op == ReduceOpKind.AVG
        ? integer(type, result).divide(BigInteger.valueOf(column.length)).longValue()
        : result;
  }

  /** Returns the number that the low bits of {@code bits} represent. */
  private static BigInteger integer(DataType type, long bits) {
    return switch (type) {
      case INT8 -> BigInteger.valueOf((byte) bits);
      case UINT8 -> BigInteger.valueOf(bits & 0xff);
      case INT32 -> BigInteger.valueOf(bits << 32 >> 32);
      case UINT32 -> BigInteger.valueOf(bits & 0xffff_ffffL);
      case INT64 -> BigInteger.valueOf(bits);
      default -> BigInteger.valueOf(bits >>> 1).shiftLeft(1).add(BigInteger.valueOf(bits & 1));
    };
  }

  private static long floats(DataType type, ReduceOpKind op, long[] column, double[] scalars) {
    int power = 1;
    while (power < column.length) {
      power *= 2;
    }
    double result = 0;
    for (int rank = 0; rank < column.length; rank++) {
      double x = decode(type, column[rank]);
      if (op == ReduceOpKind.AVG || op == ReduceOpKind.PRE_MUL_SUM) {
        x = round(type, x * round(type, op == ReduceOpKind.AVG ? 1.0 / power : scalars[rank]));
      }
      result = rank == 0 ? x : round(type, fold(op, result, x));
    }
    if (op == ReduceOpKind.AVG) {
      result = round(type, result / ((double) column.length / power));
    }
    return encode(type, result);
  }

  private static double fold(ReduceOpKind op, double x, double y) {
    return switch (op) {
      case SUM, AVG, PRE_MUL_SUM -> x + y;
      case PROD -> x * y;
      case MAX -> Double.isNaN(x) ? y : Double.isNaN(y) ? x : Math.max(x, y);
      case MIN -> Double.isNaN(x) ? y : Double.isNaN(y) ? x : Math.min(x, y);
    };
  }

  /**
   * Rounds to the type's arithmetic. A double has over twice a float's digits, so the result is
   * what float arithmetic would give.
   */
  private static double round(DataType type, double value) {
    return type == DataType.FLOAT64 ? value : (float) value;
  }

  private static double decode(DataType type, long bits) {
    return switch (type) {
      case FLOAT64 -> Double.longBitsToDouble(bits);
      case FLOAT32 -> Float.intBitsToFloat((int) bits);
      default -> small(type).decode((int) bits);
    };
  }

  private static long encode(DataType type, double value) {
    return switch (type) {
      case FLOAT64 -> Double.doubleToLongBits(value);
      case FLOAT32 -> Float.floatToIntBits((float) value);
      default -> small(type).encode(value);
    };
  }

  private static SmallFloat small(DataType type) {
    return switch (type) {
      case FLOAT16 -> FLOAT16;
      case BFLOAT16 -> BFLOAT16;
      case FLOAT8_E4M3 -> E4M3;
      default -> E5M2;
    };
  }

  private static ByteBuffer wrap(byte[] bytes) {
    return ByteBuffer.wrap(bytes).order(ByteOrder.nativeOrder());
  }

  private static long next(DataType type, ByteBuffer buffer) {
    return switch (type.byteSize()) {
      case 1 -> buffer.get();
      case 2 -> buffer.getShort();
      case 4 -> buffer.getInt();
      default -> buffer.getLong();
    };
  }

  /** Appends the low bits of {@code bits} as one element. */
  static void put(DataType type, ByteBuffer buffer, long bits) {
    switch (type.byteSize()) {
      case 1 -> buffer.put((byte) bits);
      case 2 -> buffer.putShort((short) bits);
      case 4 -> buffer.putInt((int) bits);
      default -> buffer.putLong(bits);
    }
  }

  /**
   * A float format of 8 or 16 bits, held as a sorted list of its values. Rounding is a search in
   * that list.
   */
  private static final class SmallFloat {
    private final int sign;
    private final int maxFinite;
    private final int infinity;
    private final int nan;
    private final double[] values;

    /**
     * Takes the codes of the largest finite value, and of the results for overflow, infinity and
     * NaN.
     */
    SmallFloat(int bits, int fraction, int maxFinite, int overflow, int infinity, int nan) {
      this.sign = 1 << (bits - 1);
      this.maxFinite = maxFinite;
      this.infinity = infinity;
      this.nan = nan;
      int bias = (1 << (bits - fraction - 2)) - 1;
      values =
          IntStream.rangeClosed(0, overflow).mapToDouble(c -> value(c, fraction, bias)).toArray();
    }

    private static double value(int code, int fraction, int bias) {
      int exponent = code >> fraction;
      double digits = Math.scalb((double) (code % (1 << fraction)), -fraction);
      return exponent == 0 ? Math.scalb(digits, 1 - bias) : Math.scalb(1 + digits, exponent - bias);
    }

    double decode(int bits) {
      int code = bits & (sign - 1);
      double magnitude =
          code <= maxFinite
              ? values[code]
              : code == infinity ? Double.POSITIVE_INFINITY : Double.NaN;
      return (bits & sign) == 0 ? magnitude : -magnitude;
    }

    int encode(double value) {
      if (Double.isNaN(value)) {
        return nan;
      }
      int code = Double.isInfinite(value) ? infinity : nearest(Math.abs(value));
      return Math.copySign(1, value) < 0 ? sign | code : code;
    }

    private int nearest(double magnitude) {
      int found = Arrays.binarySearch(values, magnitude);
      if (found >= 0) {
        return found;
      }
      int below = -found - 2;
      if (below == values.length - 1) {
        return below;
      }
      double middle = (values[below] + values[below + 1]) / 2;
      return magnitude < middle || (magnitude == middle && below % 2 == 0) ? below : below + 1;
    }
  }
}
