package io.jccl.os;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.util.Objects.requireNonNull;

import java.lang.foreign.Arena;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.util.HexFormat;
import java.util.Map;

/**
 * Stands between native code and one Java function, and drops the calls once the process exits.
 * Network plug-ins log from their exit handlers. The JVM has ended by then, and a call into it
 * would crash the process, so the guard is a few machine instructions. No function of libc could
 * print those messages instead, because of the arguments that precede their format.
 */
final class UpcallGuard {
  /** The distance from the code to its two words, which is a whole number of pages. */
  private static final int DATA_OFFSET = 1 << 16;

  private static final String X86_64_CODE =
      "48833df8ff000000" // cmpq $0, exitTime(%rip)
          + "7506" // jne to the ret
          + "ff25f8ff0000" // jmp *target(%rip)
          + "c3"; // ret

  private static final String AARCH64_CODE =
      "10000858" // ldr x16, exitTime
          + "700000b5" // cbnz x16, to the ret
          + "10000858" // ldr x16, target
          + "00021fd6" // br x16
          + "c0035fd6"; // ret

  private static final String ARCHITECTURE = System.getProperty("os.arch");
  private static final Map<String, String> CODE =
      Map.of("amd64", X86_64_CODE, "aarch64", AARCH64_CODE);

  private static final int PROT_READ_EXEC = 5;

  private static final MemorySegment PAGES = Pages.allocate(DATA_OFFSET + 16, Arena.global());
  private static final long EXIT_TIME = PAGES.address() + DATA_OFFSET;
  private static final long TARGET = EXIT_TIME + 8;

  private UpcallGuard() {}

  static void checkArchitecture() {
    if (!CODE.containsKey(ARCHITECTURE)) {
      throw Errors.system("jccl loads no plug-in on " + ARCHITECTURE);
    }
  }

  /** Returns the address of the guarded function. A process may call this once. */
  static long around(MemorySegment upcall) {
    byte[] code = HexFormat.of().parseHex(requireNonNull(CODE.get(ARCHITECTURE)));
    MemorySegment.copy(code, 0, PAGES, JAVA_BYTE, 0, code.length);
    RawMemory.set(TARGET, upcall.address());
    Libc.MPROTECT.orThrow(
        Libc.MPROTECT.call(PAGES.address(), DATA_OFFSET, PROT_READ_EXEC), "make code executable");
    return PAGES.address();
  }

  /**
   * Makes the guard close before the exit handlers that exist now. The handler that closes it must
   * not be Java code either: it is C's {@code time}, which stores a number that is not 0.
   */
  static void closeAtExit() {
    var libc = Linker.nativeLinker().defaultLookup();
    Libc.call(libc.findOrThrow("__cxa_atexit"), libc.findOrThrow("time").address(), EXIT_TIME, 0);
  }

  static boolean isExiting() {
    return RawMemory.getAcquire(EXIT_TIME) != 0;
  }
}
