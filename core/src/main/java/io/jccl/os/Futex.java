package io.jccl.os;

/**
 * Wraps the futex system call: a thread sleeps on a 32-bit word until a thread of any process that
 * maps the word wakes it.
 */
public final class Futex {
  private static final int WAIT = 0;
  private static final int WAKE = 1;

  /** The system call's number, or 0 on a platform for which it is unknown. */
  private static final int SYS_FUTEX =
      switch (HostInfo.IS_LINUX ? System.getProperty("os.arch") : "") {
        case "amd64" -> 202;
        case "aarch64", "riscv64" -> 98;
        default -> 0;
      };

  public static final boolean AVAILABLE = SYS_FUTEX != 0;

  /** The bytes of scratch memory that {@link #await} needs: a {@code struct timespec}. */
  public static final int SCRATCH_BYTES = 16;

  private Futex() {}

  /**
   * Sleeps if the word still holds {@code expected}. {@code nanos} must be less than a second, and
   * the call may return early.
   */
  public static void await(long address, int expected, long nanos, long scratch) {
    RawMemory.set(scratch, 0);
    RawMemory.set(scratch + 8, nanos);
    Libc.SYSCALL.callIgnoringResult(SYS_FUTEX, address, WAIT, expected, scratch);
  }

  public static void wake(long address) {
    Libc.SYSCALL.callIgnoringResult(SYS_FUTEX, address, WAKE, Integer.MAX_VALUE, 0);
  }
}
