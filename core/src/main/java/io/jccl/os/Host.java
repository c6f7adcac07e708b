package io.jccl.os;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Facts about this machine and process. */
public final class Host {
  public static final boolean IS_LINUX = System.getProperty("os.name").equals("Linux");
  public static final long PID = ProcessHandle.current().pid();

  private Host() {}

  /** The host's name up to its first dot. Asks no name server, which could take seconds. */
  public static String name() {
    try {
      return Files.readString(Path.of("/proc/sys/kernel/hostname")).strip().split("\\.", 2)[0];
    } catch (IOException e) {
      return "localhost";
    }
  }
}
