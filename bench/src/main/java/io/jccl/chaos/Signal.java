package io.jccl.chaos;

import static java.lang.foreign.ValueLayout.JAVA_INT;

import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.invoke.MethodHandle;

/** Linux's signals, without the milliseconds that it takes to start kill(1). */
enum Signal {
  /** Has a JVM print its threads. */
  QUIT(3),
  KILL(9),
  CONT(18),
  STOP(19);

  private static final MethodHandle SEND =
      Linker.nativeLinker()
          .downcallHandle(
              Linker.nativeLinker().defaultLookup().findOrThrow("kill"),
              FunctionDescriptor.ofVoid(JAVA_INT, JAVA_INT));

  private final int number;

  Signal(int number) {
    this.number = number;
  }

  /** The exit status of a process that this has ended. */
  int exitStatus() {
    return 128 + number;
  }

  void sendTo(ProcessHandle process) {
    try {
      if (process.isAlive()) {
        SEND.invokeExact((int) process.pid(), number);
      }
    } catch (Throwable e) {
      throw new IllegalStateException("could not send SIG" + this, e);
    }
  }
}
