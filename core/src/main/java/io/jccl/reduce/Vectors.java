package io.jccl.reduce;

import io.jccl.DataType;
import java.nio.ByteOrder;
import jdk.incubator.vector.VectorShape;
import jdk.incubator.vector.VectorSpecies;

/**
 * What the vector templates share. Like them, it loads only if the Vector API's module is there.
 */
final class Vectors {
  static final ByteOrder ORDER = ByteOrder.nativeOrder();
  static final int BYTES = VectorShape.preferredShape().vectorBitSize() / Byte.SIZE;

  private Vectors() {}

  /** The template for a pass. */
  static Class<?> template(Shape shape) {
    DataType type = shape.type();
    if (!type.isFloatingPoint()) {
      return shape.divisor() == 1 ? LaneKernel.class : MeanKernel.class;
    } else if (Shape.selects(shape.op())) {
      return SelectKernel.class;
    }
    return switch (type) {
      case FLOAT16 -> Float16Kernel.class;
      case BFLOAT16 -> BFloat16Kernel.class;
      case FLOAT8_E4M3, FLOAT8_E5M2 -> Float8Kernel.class;
      default -> LaneKernel.class;
    };
  }

  /**
   * The lanes to load and store {@code type} as, which are those of its array: an array read as
   * other lanes than its own is 80 times slower.
   */
  static VectorSpecies<Number> lanes(DataType type) {
    return switch (type) {
      case FLOAT32 -> preferred(float.class);
      case FLOAT64 -> preferred(double.class);
      default -> integers(type.byteSize());
    };
  }

  static VectorSpecies<Number> integers(int byteSize) {
    return switch (byteSize) {
      case 1 -> preferred(byte.class);
      case 2 -> preferred(short.class);
      case 4 -> preferred(int.class);
      default -> preferred(long.class);
    };
  }

  @SuppressWarnings("unchecked") // one template serves every lane type; each copy sees only one
  private static VectorSpecies<Number> preferred(Class<? extends Number> lane) {
    return (VectorSpecies<Number>) VectorSpecies.ofPreferred(lane);
  }
}
