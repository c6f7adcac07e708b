package io.jccl.reduce;

import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** The kernel for one {@link Shape}, shared by all ranks in the JVM. */
final class Pass {
  private static final Map<Shape, Pass> ALL = new ConcurrentHashMap<>();

  private final MethodHandle scalar;

  private Pass(Shape shape) {
    boolean floats = shape.type().isFloatingPoint() && !Shape.selects(shape.op());
    scalar = Template.copy(floats ? ScalarFloatKernel.class : ScalarBitsKernel.class, shape);
  }

  static Pass of(Shape shape) {
    return ALL.computeIfAbsent(shape, Pass::new);
  }

  void run(Source a, Source b, MemorySegment out, long outAt, float[] sums, int count) {
    try {
      scalar.invokeExact(a, b, out, outAt, sums, 0, count);
    } catch (RuntimeException | Error e) {
      throw e;
    } catch (Throwable e) {
      throw new AssertionError("kernels throw no checked exception", e);
    }
  }
}
