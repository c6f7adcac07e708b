package io.jccl.cli.flight;

import java.time.Instant;
import java.util.Optional;
import java.util.SortedMap;
import java.util.regex.Pattern;

/**
 * The exception that made a rank write a flight record. Only this class parses the exception's
 * message, and WordingTest checks the phrases against the library's real messages.
 *
 * @param type the simple name of the exception's class
 * @param blamed the ranks that the exception blames
 */
record RecordedFailure(
    int rank, Instant time, String type, SortedMap<Integer, RankProcess> blamed, String text) {
  boolean isMismatch() {
    return type.equals("MismatchException");
  }

  boolean isDeadlock() {
    return isMismatch() && text.startsWith("ranks wait for each other");
  }

  boolean isTimeout() {
    return type.equals("JcclTimeoutException");
  }

  /** Whether the exception only reports that another rank died, left or failed. */
  boolean isPeerFailure() {
    return type.equals("RankFailedException");
  }

  /** Whether the failure originated on this rank, as an abort or a system error does. */
  boolean isLocal() {
    return !isMismatch() && !isTimeout() && !isPeerFailure();
  }

  /** Whether the record was truncated before the exception's message and blamed ranks. */
  boolean lacksDetails() {
    return !isLocal() && blamed.isEmpty() && text.isEmpty();
  }

  boolean reportsDeath() {
    return text.contains(") died");
  }

  /** Whether the blamed rank heard no other machine. PartitionTest checks this phrase. */
  boolean reportsCutOff() {
    return text.contains(") is cut off:");
  }

  /** Whether a link to the blamed rank fell silent. GpuRailsTest checks this phrase. */
  boolean reportsSilence() {
    return text.contains(") does not answer rank ");
  }

  boolean foundSilent(int suspect) {
    return found(suspect, "does not answer");
  }

  /** Whether the rank or its GPU was late. GpuFailureTest checks the phrase for a GPU. */
  boolean foundLate(int suspect) {
    return found(suspect, "has not arrived") || found(suspect, "has enqueued the call");
  }

  /** Whether the message says that a rank was late and had no call running in the background. */
  boolean foundIdle(int suspect) {
    return found(suspect, "has not arrived;");
  }

  private boolean found(int suspect, String prefix) {
    return statusOf(suspect).filter(status -> status.startsWith(prefix)).isPresent();
  }

  /**
   * Returns what a time-out's status poll found a rank doing, as in {@code has not arrived; its
   * last…}.
   */
  Optional<String> statusOf(int suspect) {
    return Pattern.compile("Rank " + suspect + " \\(pid [^)]*\\) (.+?)(?:\\. |$)")
        .matcher(text)
        .results()
        .map(sentence -> sentence.group(1))
        .findFirst();
  }

  @Override
  public String toString() {
    return type + (text.isEmpty() ? "" : ": " + text);
  }
}
