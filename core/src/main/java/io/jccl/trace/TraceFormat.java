package io.jccl.trace;

import java.lang.foreign.ValueLayout;
import java.nio.ByteOrder;

/**
 * A trace file: a line of text with the version, a {@link TraceHeader}, and from {@link #RING} a
 * ring of lines, one for each of the rank's last calls.
 */
public final class TraceFormat {
  public static final String SUFFIX = ".trace";
  public static final String TITLE = "jccl trace ";
  public static final int VERSION = 1;
  public static final ValueLayout.OfLong WORD =
      ValueLayout.JAVA_LONG_UNALIGNED.withOrder(ByteOrder.LITTLE_ENDIAN);

  public static final int RING = 4096;
  public static final int LINES = 65_536;
  public static final int LINE_BYTES = 64;
  public static final int BYTES = RING + LINES * LINE_BYTES;

  /** The call's place among all of the rank's, from 1; or 0 while the line is being written. */
  public static final int PLACE = 0;

  public static final int SIGNATURE = 8;
  public static final int COUNT = 16;
  public static final int CALL_BYTES = 24;

  /** The id of the thread that made the call, times 256, plus the ordinal of the way. */
  public static final int CALLER = 32;

  public static final int START = 40;
  public static final int END = 48;

  /** The place if the call succeeded, its negative if it failed, and otherwise anything else. */
  public static final int OUTCOME = 56;

  private TraceFormat() {}

  /** Where the call with this place has its line. */
  public static long line(long place) {
    return RING + (place - 1) % LINES * LINE_BYTES;
  }
}
