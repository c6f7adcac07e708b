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
 * Takes a made-up death the way that a real one goes, and tells nobody. A failure runs code that
 * has never run, and loading and linking it took half of the time from a kill to its exception in
 * the benchmark's case {@code failure}.
 */
public final class FailurePathWarmUp {
  private static final AtomicBoolean HELD = new AtomicBoolean();

  private FailurePathWarmUp() {}

  /** Does nothing after the first time in a JVM. */
  public static void hold(int rank, FlightRecorder recorder) {
    if (!HELD.getAndSet(true)) {
      FailureMessage sent =
          FailureMessage.of(new RankFailedException(List.of(rank), "a rehearsal"), rank);
      JcclException thrown = FailureDetector.again(relay(sent).exception());
      recorder.texts(thrown);
    }
  }

  private static FailureMessage relay(FailureMessage failure) {
    try {
      return FailureMessage.readFrom(new Frame(Frame.Kind.FAILURE, failure).fields());
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
