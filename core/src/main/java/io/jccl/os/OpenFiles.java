package io.jccl.os;

import java.io.FileInputStream;
import java.io.IOException;

/**
 * The check that a process has descriptors to spare for its first init. The JDK then opens files in
 * static initializers. If that fails, the error hides the cause, and the class is broken for good.
 */
public final class OpenFiles {
  /** With 2, the JDK could not load the library through which it finds libc. */
  private static final int NEEDED = 4;

  private static volatile boolean passed;

  private OpenFiles() {}

  /** Throws if too few are free. Does nothing once it has passed. */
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
