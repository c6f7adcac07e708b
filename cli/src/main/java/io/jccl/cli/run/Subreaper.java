package io.jccl.cli.run;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.os.Errors;
import io.jccl.os.HostInfo;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.invoke.MethodHandle;
import java.util.List;

/**
 * Keeps track of processes that outlive their parent. On Linux the launcher is a subreaper: it
 * adopts orphans instead of init, so every process that a rank starts remains a descendant of the
 * launcher.
 */
final class Subreaper {
  private static final int PR_SET_CHILD_SUBREAPER = 36;
  private static final int WNOHANG = 1;
  private static final int RLIMIT_LOCKS = 10;
  private static final long RLIM_INFINITY = -1;

  /**
   * One descriptor serves all the calls, because each additional one would add tens of milliseconds
   * to start-up.
   */
  private static final FunctionDescriptor DESCRIPTOR =
      FunctionDescriptor.of(JAVA_INT, JAVA_INT, JAVA_LONG, JAVA_INT);

  private Subreaper() {}

  /** Makes this process the parent of its descendants' orphans from now on. */
  static void enable() {
    if (HostInfo.IS_LINUX) {
      call("prctl", PR_SET_CHILD_SUBREAPER, 1, 0);
    }
  }

  /**
   * Marks this process and all its future descendants, even those that clear their environment. The
   * mark is the value of RLIMIT_LOCKS, which children inherit, and which Linux shows in /proc but
   * does not enforce.
   */
  static void mark(long lockLimit) {
    if (HostInfo.IS_LINUX) {
      try (Arena arena = Arena.ofConfined()) {
        long limits = arena.allocateFrom(JAVA_LONG, lockLimit, RLIM_INFINITY).address();
        call("setrlimit", RLIMIT_LOCKS, limits, 0);
      }
    }
  }

  /**
   * Reaps the zombies of adopted processes. The ranks are left to the JDK, which collects their
   * exit status.
   */
  static void reap(List<Process> ranks) {
    ProcessHandle.current()
        .children()
        .filter(child -> ranks.stream().noneMatch(rank -> rank.pid() == child.pid()))
        .forEach(child -> call("waitpid", (int) child.pid(), 0, WNOHANG));
  }

  private static void call(String function, int first, long second, int third) {
    Linker linker = Linker.nativeLinker();
    MethodHandle handle =
        linker.downcallHandle(linker.defaultLookup().findOrThrow(function), DESCRIPTOR);
    try {
      int _ = (int) handle.invokeExact(first, second, third);
    } catch (Throwable e) {
      throw Errors.internal("cannot call " + function, e);
    }
  }
}
