package io.jccl.trace;

import java.lang.foreign.ValueLayout;
import java.nio.ByteOrder;

/**
 * Defines the layout of a trace file: a line of text with the version, a {@link TraceHeader}, and
 * from offset {@link #RECORDS_OFFSET} a ring buffer with one record for each of the rank's last
 * calls.
 */
public final class TraceFormat {
  public static final String SUFFIX = ".trace";
  public static final String TITLE = "jccl trace ";
  public static final int VERSION = 1;
  public static final ValueLayout.OfLong WORD =
      ValueLayout.JAVA_LONG_UNALIGNED.withOrder(ByteOrder.LITTLE_ENDIAN);

  public static final int RECORDS_OFFSET = 4096;
  public static final int MAX_RECORDS = 65_536;
  public static final int RECORD_BYTES = 64;
  public static final int FILE_BYTES = RECORDS_OFFSET + MAX_RECORDS * RECORD_BYTES;

  /**
   * The call's number among all calls of the rank, from 1; or 0 while the record is being written.
   */
  public static final int NUMBER = 0;

  public static final int SIGNATURE = 8;
  public static final int COUNT = 16;
  public static final int CALL_BYTES = 24;

  /** The id of the calling thread times 256, plus the ordinal of the call's issue mode. */
  public static final int CALLER = 32;

  public static final int START = 40;
  public static final int END = 48;

  /**
   * The call's number if it succeeded, and the negated number if it failed. Any other value means
   * that it has not ended.
   */
  public static final int OUTCOME = 56;

  private TraceFormat() {}

  /** Returns the file offset of the record for the call with this number. */
  public static long recordOffset(long number) {
    return RECORDS_OFFSET + (number - 1) % MAX_RECORDS * RECORD_BYTES;
  }
}
