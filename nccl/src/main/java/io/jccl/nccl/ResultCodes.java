package io.jccl.nccl;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.jccl.JcclException;
import io.jccl.os.RawMemory;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.Map;

/** Turns exceptions into NCCL's result codes and the text of {@code ncclGetLastError}. */
final class ResultCodes {
  static final int SUCCESS = 0;
  static final int IN_PROGRESS = 7;

  private static final int SYSTEM_ERROR = 2;
  private static final int INTERNAL_ERROR = 3;
  private static final int INVALID_ARGUMENT = 4;
  private static final int INVALID_USAGE = 5;

  // Guarded by the class.
  private static long lastErrorAddress;
  private static int capacity;

  private ResultCodes() {}

  static synchronized void setLastErrorBuffer(long address, int bytes) {
    lastErrorAddress = address;
    capacity = bytes;
  }

  static int report(Throwable thrown) {
    int code =
        switch (thrown) {
          case JcclException failure -> failure.code();
          case IllegalArgumentException _ -> INVALID_ARGUMENT;
          case IllegalStateException _ -> INVALID_USAGE;
          case OutOfMemoryError _ -> SYSTEM_ERROR;
          default -> INTERNAL_ERROR;
        };
    boolean isBug = code == INTERNAL_ERROR && !(thrown instanceof JcclException);
    String text =
        isBug
            ? thrown + " at " + Arrays.toString(thrown.getStackTrace())
            : String.valueOf(thrown.getMessage());
    if (storeLastError(text)) {
      warn(text);
    }
    return code;
  }

  /**
   * Stores the text, and returns whether it is new. A watchdog polls the same failure repeatedly,
   * which should be logged only once.
   */
  private static synchronized boolean storeLastError(String text) {
    byte[] bytes = text.getBytes(UTF_8);
    byte[] terminated = new byte[Math.min(bytes.length + 1, capacity)];
    System.arraycopy(bytes, 0, terminated, 0, terminated.length - 1);
    MemorySegment buffer = RawMemory.ALL_MEMORY.asSlice(lastErrorAddress, terminated.length);
    boolean isNew = buffer.mismatch(MemorySegment.ofArray(terminated)) >= 0;
    buffer.copyFrom(MemorySegment.ofArray(terminated));
    return isNew;
  }

  private static void warn(String text) {
    try {
      new Log(Settings.of(Map.of()), -1).warn(text);
    } catch (IllegalArgumentException | JcclException e) {
      Log.warnUserOnce(String.valueOf(e.getMessage())); // the settings themselves are at fault
    }
  }
}
