package io.jccl.reduce;

import io.jccl.DataType;
import java.nio.ByteOrder;
import jdk.incubator.vector.VectorOperators;
import jdk.incubator.vector.VectorShape;
import jdk.incubator.vector.VectorSpecies;

/**
 * Holds what the vector templates share. Like them, this class is loaded only if the Vector API's
 * module is present.
 */
final class Vectors {
  static final ByteOrder ORDER = ByteOrder.nativeOrder();
  static final int BYTES = VectorShape.preferredShape().vectorBitSize() / Byte.SIZE;

  // These are created together, because loading one type's classes discards the code that C2
  // compiled for another type.
  private static final VectorSpecies<Number> BYTE = preferred(byte.class);
  private static final VectorSpecies<Number> SHORT = preferred(short.class);
  private static final VectorSpecies<Number> INT = preferred(int.class);
  private static final VectorSpecies<Number> LONG = preferred(long.class);
  private static final VectorSpecies<Number> FLOAT = preferred(float.class);
  private static final VectorSpecies<Number> DOUBLE = preferred(double.class);

  private Vectors() {}

  /** Returns the vector template for a pass. */
  static Class<?> template(KernelSpec spec) {
    DataType type = spec.type();
    if (!type.isFloatingPoint()) {
      return spec.divisor() == 1 ? LanewiseKernel.class : IntegerAverageKernel.class;
    } else if (KernelSpec.isMinOrMax(spec.op())) {
      return MinMaxKernel.class;
    }
    return switch (type) {
      case FLOAT16 -> Float16Kernel.class;
      case BFLOAT16 -> BFloat16Kernel.class;
      case FLOAT8_E4M3, FLOAT8_E5M2 -> Float8Kernel.class;
      default -> LanewiseKernel.class;
    };
  }

  static VectorOperators.Binary operator(KernelSpec spec) {
    return switch (spec.op()) {
      case SUM, AVG, PRE_MUL_SUM -> VectorOperators.ADD;
      case PROD -> VectorOperators.MUL;
      case MAX -> spec.isUnsigned() ? VectorOperators.UMAX : VectorOperators.MAX;
      case MIN -> spec.isUnsigned() ? VectorOperators.UMIN : VectorOperators.MIN;
    };
  }

  /**
   * Returns the species with which {@code type} is loaded and stored. It matches the type's Java
   * array, because reading an array with another lane type is 80 times slower.
   */
  static VectorSpecies<Number> lanes(DataType type) {
    return switch (type) {
      case FLOAT32 -> FLOAT;
      case FLOAT64 -> DOUBLE;
      default -> integers(type.byteSize());
    };
  }

  static VectorSpecies<Number> integers(int byteSize) {
    return switch (byteSize) {
      case 1 -> BYTE;
      case 2 -> SHORT;
      case 4 -> INT;
      default -> LONG;
    };
  }

  @SuppressWarnings("unchecked") // one template serves every lane type; each copy sees only one
  private static VectorSpecies<Number> preferred(Class<? extends Number> lane) {
    return (VectorSpecies<Number>) VectorSpecies.ofPreferred(lane);
  }
}
