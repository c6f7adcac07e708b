package io.jccl.cli.flight;

import java.time.Instant;
import java.util.Optional;
import java.util.SortedMap;
import java.util.regex.Pattern;

/**
 * The exception that made a rank write a record. Only this class reads its text, and WordingTest
 * holds the phrases to what the library says.
 *
 * @param type its class
 * @param blamed the ranks that it names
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

  /** Whether it only reports that another rank died, left or failed. */
  boolean isSecondHand() {
    return type.equals("RankFailedException");
  }

  /** Whether it began with this rank, as an abort or an error of the system does. */
  boolean isOwn() {
    return !isMismatch() && !isTimeout() && !isSecondHand();
  }

  /** Whether its record was cut before it could tell what it is about. */
  boolean isBare() {
    return !isOwn() && blamed.isEmpty() && text.isEmpty();
  }

  boolean tellsOfDeath() {
    return text.contains(") died");
  }

  boolean foundSilent(int suspect) {
    return found(suspect, "does not answer");
  }

  boolean foundLate(int suspect) {
    return found(suspect, "has not arrived");
  }

  /** Late, and with no call in the background either. */
  boolean foundIdle(int suspect) {
    return found(suspect, "has not arrived;");
  }

  private boolean found(int suspect, String beginning) {
    return accountOf(suspect).filter(account -> account.startsWith(beginning)).isPresent();
  }

  /** What a time-out's census found a rank doing, as in {@code has not arrived; its last…}. */
  Optional<String> accountOf(int suspect) {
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
