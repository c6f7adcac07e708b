package io.jccl.os;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;

/**
 * Saves the handlers of the signals that a running JVM raises as a matter of course, and restores
 * them on close. Some libraries install their own to print a backtrace, which ends the process at
 * the JVM's next null check or safepoint.
 */
final class FaultHandlers implements AutoCloseable {
  /** SIGILL, SIGTRAP, SIGBUS, SIGFPE and SIGSEGV. */
  private static final List<Integer> SIGNALS = List.of(4, 5, 7, 8, 11);

  /** More than a {@code struct sigaction} takes. */
  private static final long ACTION_BYTES = 256;

  private final Arena arena = Arena.ofConfined();
  private final MemorySegment actions = arena.allocate(ACTION_BYTES * SIGNALS.size(), 8);

  FaultHandlers() {
    for (int i = 0; i < SIGNALS.size(); i++) {
      Libc.SIGACTION.call(SIGNALS.get(i), 0, actions.address() + i * ACTION_BYTES);
    }
  }

  /**
   * Keeps libinfinipath and UCX, which many plug-ins load, from installing handlers at all. Other
   * threads could meet them before they are replaced.
   */
  static void disableKnownHandlers() {
    setIfAbsent("IPATH_NO_BACKTRACE", "1");
    setIfAbsent("UCX_ERROR_SIGNALS", "");
  }

  private static void setIfAbsent(String variable, String value) {
    try (Arena texts = Arena.ofConfined()) {
      Libc.SETENV.call(
          texts.allocateFrom(variable).address(), texts.allocateFrom(value).address(), 0);
    }
  }

  @Override
  public void close() {
    for (int i = 0; i < SIGNALS.size(); i++) {
      Libc.SIGACTION.call(SIGNALS.get(i), actions.address() + i * ACTION_BYTES, 0);
    }
    arena.close();
  }
}
