package io.jccl.os;

import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.ArrayDeque;
import java.util.Collections;
import java.util.Queue;
import java.util.function.Consumer;

/**
 * The function through which network plug-ins log, from any thread. It takes a level, subsystems, a
 * file, a line, and then a format and its arguments as {@code printf} does.
 *
 * <p>Java cannot define a variadic function. On Linux, though, variadic arguments are passed like
 * others, so this one declares more integers and doubles than a message uses, and hands them all to
 * {@code snprintf}.
 */
public final class NetPluginLogger {
  private static final int WARN = 2;
  private static final int INFO = 3;

  private static final int INTEGERS = 24;

  /** As many as are passed in registers. */
  private static final int DOUBLES = 8;

  private static final int MAX_TEXT_BYTES = 1024;
  private static final int KEPT_WARNINGS = 3;

  private static final Linker LINKER = Linker.nativeLinker();

  private static final MethodHandle SNPRINTF =
      LINKER
          .downcallHandle(
              LINKER.defaultLookup().findOrThrow("snprintf"),
              withArguments(FunctionDescriptor.ofVoid(JAVA_LONG, JAVA_LONG, JAVA_LONG)),
              Linker.Option.firstVariadicArg(3))
          .asSpreader(3, long[].class, INTEGERS)
          .asSpreader(double[].class, DOUBLES);

  static final long FUNCTION = UpcallGuard.around(upcall());

  /** A profiler callback that does nothing and succeeds: C's {@code sched_yield} returns 0. */
  static final long NO_PROFILER = LINKER.defaultLookup().findOrThrow("sched_yield").address();

  private static final ThreadLocal<Queue<String>> WARNINGS =
      ThreadLocal.withInitial(ArrayDeque::new);

  private static volatile Consumer<String> warningLog = _ -> {};
  private static volatile Consumer<String> infoLog = _ -> {};

  private NetPluginLogger() {}

  /** Sets where the messages of all plug-ins go. */
  public static void writeTo(Consumer<String> warnings, Consumer<String> infos) {
    warningLog = warnings;
    infoLog = infos;
  }

  /** Returns this thread's latest warnings as a remark on an error, and forgets them. */
  static String takeWarnings() {
    String text = String.join("; ", WARNINGS.get());
    WARNINGS.remove();
    return text.isEmpty() ? "" : " (" + text + ")";
  }

  private static FunctionDescriptor withArguments(FunctionDescriptor fixed) {
    return fixed
        .appendArgumentLayouts(
            Collections.nCopies(INTEGERS, JAVA_LONG).toArray(MemoryLayout[]::new))
        .appendArgumentLayouts(
            Collections.nCopies(DOUBLES, JAVA_DOUBLE).toArray(MemoryLayout[]::new));
  }

  private static MemorySegment upcall() {
    MethodType type =
        MethodType.methodType(void.class, int.class, long.class, long[].class, double[].class);
    try {
      MethodHandle log =
          MethodHandles.lookup()
              .findStatic(NetPluginLogger.class, "log", type)
              .asCollector(double[].class, DOUBLES)
              .asCollector(2, long[].class, INTEGERS);
      return LINKER.upcallStub(
          MethodHandles.dropArguments(log, 1, long.class, long.class, int.class),
          withArguments(
              FunctionDescriptor.ofVoid(JAVA_INT, JAVA_LONG, JAVA_LONG, JAVA_INT, JAVA_LONG)),
          Arena.global());
    } catch (ReflectiveOperationException e) {
      throw Errors.internal("cannot create the plug-in's logger", e);
    }
  }

  @SuppressWarnings({"UnusedMethod", "EmptyCatch"}) // native code calls it
  private static void log(int level, long format, long[] integers, double[] doubles) {
    if (level != WARN && level != INFO) {
      return;
    }
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment buffer = arena.allocate(MAX_TEXT_BYTES);
      SNPRINTF.invokeExact(buffer.address(), buffer.byteSize(), format, integers, doubles);
      String text = buffer.getString(0).strip();
      if (level == WARN) {
        Queue<String> latest = WARNINGS.get();
        latest.add(text);
        if (latest.size() > KEPT_WARNINGS) {
          latest.remove();
        }
      }
      (level == WARN ? warningLog : infoLog).accept(text);
    } catch (Throwable t) {
      // The message is lost. An exception that reached the plug-in would end the process.
    }
  }
}
