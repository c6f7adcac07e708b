package io.jccl.cli.explain;

import io.jccl.cli.text.Printable;
import org.jspecify.annotations.Nullable;

/**
 * One set of ranks that the input tells of. The components are JSON keys.
 *
 * @param rows how many measurements it has
 * @param peakBusbw the best of them in GB/s; null without rows
 */
public record Run(String title, int ranks, int rows, @Nullable Double peakBusbw) {
  public Run {
    title = Printable.of(title);
  }
}
