package io.jccl.cli.perf;

import io.jccl.JcclException;
import java.time.LocalDateTime;
import java.time.ZoneId;
import java.time.format.DateTimeFormatter;
import java.util.List;

/** A form in which rank 0 gives the results. */
interface PerfReport {
  void begin(DevicePlacement placement, CompressionRounding rounding, List<RankInfo> rankInfos);

  void add(ResultRow row);

  void end(int failedChecks, double meanBusBw);

  /** Takes the place of {@link #end}, at any point. The command itself prints the failure. */
  default void fail(JcclException failure) {}

  /** The time of day, as all reports write it. */
  static String now() {
    return LocalDateTime.now(ZoneId.systemDefault())
        .format(DateTimeFormatter.ofPattern("yyyy-MM-dd HH:mm:ss"));
  }
}
