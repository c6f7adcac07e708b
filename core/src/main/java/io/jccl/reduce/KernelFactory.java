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
 * Makes kernels. Each is a copy of a template class, with its {@link KernelSpec} in static final
 * fields. The JIT folds those away and keeps a profile for each copy, so a copy compiles as if
 * written by hand: 32 KB take 1 microsecond, against 40 to 570 with the operator in a variable.
 *
 * <p>A template's {@code run} first casts each segment to its constant class. Without that, the
 * JDK's accessors make virtual calls, 17 times slower, as soon as any code in the JVM has used a
 * second class of segment.
 *
 * <p>A vector template would rather repeat a line than call a helper: C2 declines to inline a
 * helper that comes late or seems cold, and a vector that crosses a call is put on the heap. It
 * returns at once from an empty call, so that {@link JitWarmUpProbe}'s many leave the loop's
 * profile alone.
 *
 * <p>Kernels are called through method handles that are no constants. So C2 cannot inline one into
 * a large caller, run out of nodes there, and put its vectors on the heap.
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

  /** {@code run(a, b, out, outAt, scratch, count)}, which every template has. */
  MethodHandle run() {
    return find("run", RUN);
  }

  /** {@link ScalarKernel#finish}. */
  MethodHandle finish() {
    return find("finish", RUN.appendParameterTypes(int.class));
  }

  private MethodHandle find(String name, MethodType type) {
    try {
      return copy.findStatic(copy.lookupClass(), name, type);
    } catch (ReflectiveOperationException e) {
      throw new LinkageError(copy + " is no kernel", e);
    }
  }

  /** The shape of the copy that {@code self} belongs to. */
  static KernelSpec spec(Lookup self) {
    try {
      return MethodHandles.classData(self, ConstantDescs.DEFAULT_NAME, KernelSpec.class);
    } catch (IllegalAccessException e) {
      throw new LinkageError("cannot read the shape of " + self, e);
    }
  }
}
