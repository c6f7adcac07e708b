package io.jccl.cli.perf;

import io.jccl.JcclException;
import java.time.LocalDateTime;
import java.time.ZoneId;
import java.time.format.DateTimeFormatter;
import java.util.List;

/** An output format in which rank 0 reports the results. */
interface PerfReport {
  void begin(DevicePlacement placement, CompressionRounding rounding, List<RankInfo> rankInfos);

  void add(ResultRow row);

  void end(int failedChecks, double meanBusBw);

  /**
   * Is called instead of {@link #end} if the run fails, which can happen at any point. The command
   * itself prints the error.
   */
  default void fail(JcclException failure) {}

  /** Returns the current date and time in the format that all reports use. */
  static String now() {
    return LocalDateTime.now(ZoneId.systemDefault())
        .format(DateTimeFormatter.ofPattern("yyyy-MM-dd HH:mm:ss"));
  }
}
