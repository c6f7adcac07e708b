package io.jccl.reduce;

import java.io.IOException;
import java.io.InputStream;
import java.lang.constant.ConstantDescs;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodHandles.Lookup;
import java.lang.invoke.MethodType;

/**
 * Makes kernels. Each is a copy of a template class, with its {@link Shape} in static final fields.
 * The JIT folds those away and keeps a profile for each copy, so a copy compiles as if written by
 * hand: 32 KB take 1 microsecond, against 40 to 570 with the operator in a variable.
 *
 * <p>A template has a method {@code static void run(Source a, Source b, MemorySegment out, long
 * outAt, float[] sums, int from, int to)} that handles the elements in {@code [from, to)}. It first
 * casts each segment to its constant class. Without that, the JDK's accessors make virtual calls,
 * 17 times slower, as soon as any code in the JVM has used a second class of segment.
 */
final class Template {
  private static final MethodType RUN =
      MethodType.methodType(
          void.class,
          Source.class,
          Source.class,
          MemorySegment.class,
          long.class,
          float[].class,
          int.class,
          int.class);

  private Template() {}

  /** The {@code run} method of a new copy of {@code template}. */
  static MethodHandle copy(Class<?> template, Shape shape) {
    try (InputStream file = template.getResourceAsStream(template.getSimpleName() + ".class")) {
      Lookup copy =
          MethodHandles.lookup().defineHiddenClassWithClassData(file.readAllBytes(), shape, true);
      return copy.findStatic(copy.lookupClass(), "run", RUN);
    } catch (IOException | ReflectiveOperationException e) {
      throw new LinkageError("cannot make a kernel from " + template.getName(), e);
    }
  }

  /** The shape of the copy that {@code self} belongs to. */
  static Shape shape(Lookup self) {
    try {
      return MethodHandles.classData(self, ConstantDescs.DEFAULT_NAME, Shape.class);
    } catch (IllegalAccessException e) {
      throw new LinkageError("cannot read the shape of " + self, e);
    }
  }
}
