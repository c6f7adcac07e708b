package io.jccl.reduce;

import io.jccl.DataType;
import java.io.IOException;
import java.io.InputStream;
import java.lang.constant.ConstantDescs;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodHandles.Lookup;
import java.lang.invoke.MethodType;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Creates vector kernels. Each kernel is a hidden-class copy of a template class, with its {@link
 * KernelSpec} in static final fields. The JIT folds those constants and keeps a profile for each
 * copy, so a copy compiles as if written by hand: 32 KB take 1 microsecond, against 40 to 570 with
 * the operator in a variable.
 *
 * <p>A template's {@code run} first casts each segment to its constant class. Without the cast, the
 * JDK's accessors make virtual calls, which are 17 times slower, as soon as any code in the JVM has
 * used a second class of segment.
 *
 * <p>Templates repeat code instead of calling helpers. C2 does not inline a helper that comes late
 * or seems cold, and a vector that is passed to a call is allocated on the heap. They also return
 * at once from an empty call, so that the many empty calls of {@link KernelWarmUp} do not distort
 * the loop's profile.
 *
 * <p>Kernels are called through method handles that are not constants. This keeps C2 from inlining
 * a kernel into a large caller, where it would run out of nodes and allocate the vectors on the
 * heap.
 */
final class KernelFactory {
  private static final MethodType RUN =
      MethodType.methodType(
          void.class,
          ReduceInput.class,
          ReduceInput.class,
          MemorySegment.class,
          long.class,
          Scratch.class,
          int.class);

  private static final Map<Class<?>, Class<?>> ARRAY_COPIES = new ConcurrentHashMap<>();

  private KernelFactory() {}

  /**
   * Makes a new copy of {@code template}, and returns a handle to its {@code run(a, b, out,
   * outOffset, scratch, count)}.
   */
  static MethodHandle create(Class<?> template, KernelSpec spec) {
    try {
      Lookup copy = define(template, spec);
      return copy.findStatic(copy.lookupClass(), "run", RUN);
    } catch (ReflectiveOperationException e) {
      throw new LinkageError(template.getName() + " is not a template", e);
    }
  }

  /** Returns a kernel like {@code original}, from the JVM's one copy of its class. */
  static ArrayKernel copyOf(ArrayKernel original, DataType type) {
    try {
      Class<?> copy =
          ARRAY_COPIES.computeIfAbsent(original.getClass(), of -> define(of, type).lookupClass());
      return (ArrayKernel) copy.getDeclaredConstructor(DataType.class).newInstance(type);
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("cannot copy " + original, e);
    }
  }

  private static Lookup define(Class<?> template, Object classData) {
    try (InputStream file = template.getResourceAsStream(template.getSimpleName() + ".class")) {
      return MethodHandles.lookup()
          .defineHiddenClassWithClassData(file.readAllBytes(), classData, true);
    } catch (IOException | IllegalAccessException e) {
      throw new LinkageError("cannot make a kernel from " + template.getName(), e);
    }
  }

  /** Returns the spec of the copy that {@code self} belongs to. */
  static KernelSpec spec(Lookup self) {
    try {
      return MethodHandles.classData(self, ConstantDescs.DEFAULT_NAME, KernelSpec.class);
    } catch (IllegalAccessException e) {
      throw new LinkageError("cannot read the kernel spec of " + self, e);
    }
  }
}
