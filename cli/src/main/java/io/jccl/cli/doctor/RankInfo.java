package io.jccl.cli.doctor;

import io.jccl.cli.text.Printable;
import org.jspecify.annotations.Nullable;

/**
 * The information that ranks exchange before the job's checks.
 *
 * @param gpu the bus id of the GPU that the rank would use
 * @param waitedSeconds how long the rank waited in init for the others to join
 */
record RankInfo(int rank, String host, @Nullable String gpu, double waitedSeconds) {
  RankInfo {
    host = Printable.of(host);
  }

  @Override
  public String toString() {
    return "rank " + rank + " (" + host + ")";
  }
}
