package io.jccl.os;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;

/**
 * Lets one process ask its kernel whether another has ended. An identity has a hash of the boot id
 * in its upper half, and a hash of the pid namespace, pid and start time in its lower half.
 */
public final class ProcessIdentity {
  /** The identity of a process without {@code /proc}. {@link #isVisible} is false for it. */
  private static final long UNKNOWN = 0;

  // The fields of /proc/PID/stat, counted from the one after the command's name.
  private static final int STATE = 0;
  private static final int THREADS = 17;
  private static final int START_TIME = 19;

  private static volatile long own = UNKNOWN;

  private ProcessIdentity() {}

  /** Returns this process's identity. */
  public static long own() {
    if (own == UNKNOWN) {
      try {
        own = of(HostInfo.PID, stat("self")); // /proc may be that of another pid namespace
      } catch (IOException e) {
        return UNKNOWN;
      }
    }
    return own;
  }

  /** Returns whether this process's {@code /proc} shows the process with this pid and identity. */
  public static boolean isVisible(long pid, long identity) {
    try {
      return identity != UNKNOWN
          && identity >> Integer.SIZE == own() >> Integer.SIZE
          && identity == of(pid, stat(Long.toString(pid)));
    } catch (IOException e) {
      return false;
    }
  }

  /** Returns whether a process that was once {@link #isVisible visible} has certainly ended. */
  public static boolean hasEnded(long pid, long identity) {
    try {
      String[] stat = stat(Long.toString(pid));
      // A process also shows as a zombie if only its first thread has ended.
      return identity != of(pid, stat) || (stat[STATE].equals("Z") && stat[THREADS].equals("1"));
    } catch (IOException e) {
      // With hidepid, /proc can also stop showing a process that is alive.
      return e instanceof NoSuchFileException && Libc.KILL.call(pid, 0, 0) == -Libc.ESRCH;
    }
  }

  private static String[] stat(String pid) throws IOException {
    String line = Files.readString(Path.of("/proc/" + pid + "/stat"), ISO_8859_1);
    String[] fields = line.substring(line.lastIndexOf(')') + 1).strip().split(" ", -1);
    if (fields.length <= START_TIME) {
      throw new IOException("the state of process " + pid + " is incomplete");
    }
    return fields;
  }

  private static long of(long pid, String[] stat) throws IOException {
    String process =
        Files.readSymbolicLink(Path.of("/proc/self/ns/pid")) + " " + pid + " " + stat[START_TIME];
    return (long) HostInfo.bootId().hashCode() << Integer.SIZE
        | Integer.toUnsignedLong(process.hashCode());
  }
}
