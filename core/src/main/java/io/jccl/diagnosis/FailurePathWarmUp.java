package io.jccl.diagnosis;

import io.jccl.JcclException;
import io.jccl.RankFailedException;
import io.jccl.health.FailureDetector;
import io.jccl.net.FailureMessage;
import io.jccl.net.Frame;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * Warms up the code that handles a peer's death, by passing a fake failure through it without
 * notifying anyone. That code is otherwise cold: in the {@code failure} benchmark, loading and
 * linking it takes half of the time from a kill to its exception.
 */
public final class FailurePathWarmUp {
  private static final AtomicBoolean HAS_RUN = new AtomicBoolean();

  private FailurePathWarmUp() {}

  /** Runs the warm-up. Only the first call in a JVM has any effect. */
  public static void runOnce(int rank, FlightRecorder recorder) {
    if (!HAS_RUN.getAndSet(true)) {
      FailureMessage sent =
          FailureMessage.of(new RankFailedException(List.of(rank), "a warm-up"), rank);
      JcclException thrown = FailureDetector.copyOf(roundTrip(sent).exception());
      recorder.formatRecords(thrown);
    }
  }

  private static FailureMessage roundTrip(FailureMessage failure) {
    try {
      return FailureMessage.readFrom(new Frame(Frame.FrameKind.FAILURE, failure).fields());
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
