package io.jccl.os;

import java.io.FileInputStream;
import java.io.IOException;

/**
 * Checks that a process has enough free descriptors for its first init, during which the JDK opens
 * files in static initializers. If such an initializer fails, its error hides the cause, and the
 * class is permanently broken.
 */
public final class OpenFiles {
  /**
   * With only 2 free descriptors, the JDK could not load the library through which it finds libc.
   */
  private static final int NEEDED = 4;

  private static volatile boolean passed;

  private OpenFiles() {}

  /** Throws if too few descriptors are free. Does nothing once the check has passed. */
  public static void checkSpare() {
    if (!passed) {
      try {
        open(NEEDED);
      } catch (IOException e) {
        if (Errors.lacksDescriptors(e)) {
          throw Errors.system("start with so few file descriptors free", e);
        }
      }
      passed = true;
    }
  }

  private static void open(int count) throws IOException {
    try (FileInputStream _ = new FileInputStream("/dev/null")) {
      if (count > 1) {
        open(count - 1);
      }
    }
  }
}
