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
 * Creates reduction kernels. Each kernel is a hidden-class copy of a template class, with its
 * {@link KernelSpec} in static final fields. The JIT folds those constants and keeps a profile for
 * each copy, so a copy compiles as if written by hand: 32 KB take 1 microsecond, against 40 to 570
 * with the operator in a variable.
 *
 * <p>A template's {@code run} first casts each segment to its constant class. Without the cast, the
 * JDK's accessors make virtual calls, which are 17 times slower, as soon as any code in the JVM has
 * used a second class of segment.
 *
 * <p>Vector templates repeat code instead of calling helpers. C2 does not inline a helper that
 * comes late or seems cold, and a vector that is passed to a call is allocated on the heap. They
 * also return at once from an empty call, so that the many empty calls of {@link JitWarmUpProbe} do
 * not distort the loop's profile.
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

  private final Lookup copy;

  /** Makes a new copy of {@code template}. */
  KernelFactory(Class<?> template, KernelSpec spec) {
    try (InputStream file = template.getResourceAsStream(template.getSimpleName() + ".class")) {
      copy = MethodHandles.lookup().defineHiddenClassWithClassData(file.readAllBytes(), spec, true);
    } catch (IOException | IllegalAccessException e) {
      throw new LinkageError("cannot make a kernel from " + template.getName(), e);
    }
  }

  /**
   * Returns a handle to {@code run(a, b, out, outOffset, scratch, count)}, which every template
   * has.
   */
  MethodHandle run() {
    return find("run", RUN);
  }

  /** Returns a handle to {@link ScalarKernel#runTail}. */
  MethodHandle runTail() {
    return find("runTail", RUN.appendParameterTypes(int.class));
  }

  private MethodHandle find(String name, MethodType type) {
    try {
      return copy.findStatic(copy.lookupClass(), name, type);
    } catch (ReflectiveOperationException e) {
      throw new LinkageError(copy + " is not a kernel", e);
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
