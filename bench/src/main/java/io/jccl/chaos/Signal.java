package io.jccl.chaos;

import static java.lang.foreign.ValueLayout.JAVA_INT;

import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.invoke.MethodHandle;

/** Sends Linux signals through libc, which saves the milliseconds that starting kill(1) takes. */
enum Signal {
  /** Makes a JVM print a thread dump. */
  QUIT(3),
  KILL(9),
  CONT(18),
  STOP(19);

  private static final MethodHandle KILL_FUNCTION =
      Linker.nativeLinker()
          .downcallHandle(
              Linker.nativeLinker().defaultLookup().findOrThrow("kill"),
              FunctionDescriptor.ofVoid(JAVA_INT, JAVA_INT));

  private final int number;

  Signal(int number) {
    this.number = number;
  }

  /** Returns the exit status of a process that this signal has killed. */
  int exitStatus() {
    return 128 + number;
  }

  void sendTo(ProcessHandle process) {
    try {
      if (process.isAlive()) {
        KILL_FUNCTION.invokeExact((int) process.pid(), number);
      }
    } catch (Throwable e) {
      throw new IllegalStateException("could not send SIG" + this, e);
    }
  }
}
