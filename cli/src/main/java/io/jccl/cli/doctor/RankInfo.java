package io.jccl.cli.doctor;

import io.jccl.cli.text.Printable;
import org.jspecify.annotations.Nullable;

/**
 * What the ranks tell each other first.
 *
 * @param gpu the bus id of the one that it would use
 * @param waitedSeconds how long it waited for the others to join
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
